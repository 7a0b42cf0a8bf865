// What a Linux container allows, as the files under `root` state it. Without a quota it is the largest int64.
#pragma once

#include <cstdint>

namespace ferrule::platform {

/// In whole cores.
int64_t cpu_quota(const char* root);
/// In bytes.
int64_t memory_quota(const char* root);

}  // namespace ferrule::platform
