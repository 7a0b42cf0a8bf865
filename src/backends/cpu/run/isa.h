#pragma once

#include <cstddef>
#include <cstdint>

#include "base/status.h"

namespace ferrule::cpu {

/// kBaseline is SSSE3 on x86-64, NEON on aarch64, and scalar code elsewhere.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

const char* name_of(Isa isa);

/// The instruction sets that this machine runs, best first. False past the last.
bool available_isa(size_t index, Isa& isa);

/// By name; null or empty takes the best.
[[nodiscard]] bool choose_isa(const char* name, Isa& isa, Status& status);

}  // namespace ferrule::cpu
