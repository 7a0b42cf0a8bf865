// The limits that a user can change. limits.h has those that are built in.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/status.h"
#include "ferrule/types.h"

namespace ferrule {

using Limit = uint64_t ferrule_limits::*;

/// Sets the fields that `text` names, as "nodes=5M,memory_bytes=2GB,loop_trips=none" does.
[[nodiscard]] bool parse_limits(std::string_view text, ferrule_limits& limits, Status& status);

/// Fills each field that is 0: from `environment`, which may be null, or else with its default.
[[nodiscard]] bool settle_limits(ferrule_limits& limits, const char* environment, uint64_t machine_bytes,
                                 Status& status);

/// Ends a message that says what was too much, with the limit's name and how to raise it. Always false.
bool name_limit(Limit limit, uint64_t value, Status& status);

}  // namespace ferrule
