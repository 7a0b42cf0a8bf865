#pragma once

#include <cstdint>
#include <vector>

#include "format/program_generated.h"

namespace ferrule {

/// Sorts a method's buffers so that the runtime's placement packs them tightly when they have these sizes,
/// and notes how large the arena is at its bounds.
void plan_memory(fb::MethodT& method, const std::vector<int64_t>& typical_bytes);

}  // namespace ferrule
