#pragma once

#include <cstddef>
#include <cstdint>

#include "base/status.h"

namespace ferrule::cpu {

/// kBaseline is SSSE3 on x86-64, NEON on aarch64, and scalar code elsewhere.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

/// What a core has beside its vectors. The defaults hold on any.
struct Core {
  /// VNNI, or NEON's dot products.
  bool sums_bytes = false;
  bool sums_bfloat16 = false;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
};

const char* name_of(Isa isa);

/// The instruction sets that this machine runs, best first. False past the last.
bool available_isa(size_t index, Isa& isa);

/// This machine's core, as far as it serves vectors of that set.
Core core_for(Isa isa);

/// By name; null or empty takes the best. "baseline", and any name with "-plain" after it, get the default
/// core, and so compute alike on every machine of a kind.
[[nodiscard]] bool choose_isa(const char* name, Isa& isa, Core& core, Status& status);

}  // namespace ferrule::cpu
