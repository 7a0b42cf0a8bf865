// Register tiles over narrow panels. They leave plain sums in L1, for finish.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/run/narrow/finish.h"
#include "backends/cpu/run/products/range.h"
#include "backends/cpu/run/products/tiles.h"

namespace ferrule::cpu::narrow {

/// Rows are best handed out in multiples of this, which suits tiles of every height.
inline constexpr int64_t kStripRows = 12;
inline constexpr int64_t kLaneBytes = sizeof(int32_t);

/// Some columns of narrow panels, from a panel's first on.
struct Panels {
  const int32_t* data;
  /// How many rows of 32-bit lanes each has.
  int64_t steps;
  bool has_nibbles;
  /// Where the weights have blocks. The zeros may be null.
  int64_t blocks;
  int64_t block_steps;
  const float* scales;
  const int8_t* zeros;

  Panels from_column(int64_t column) const {
    Panels rest = *this;
    rest.data += column * steps;
    if (scales != nullptr) rest.scales += column * blocks;
    if (zeros != nullptr) rest.zeros += column * blocks;
    return rest;
  }
};

struct Strip {
  /// Each has an element for every row of the panels, their padding included.
  const std::byte* rows;
  int64_t row_bytes;
  int64_t count;
  Panels panels;
  /// A multiple of kPanelWidth, and also the stride of the sums.
  int64_t columns;
  /// int32 for integers with no blocks, else float32.
  void* sums;
  Lookahead lookahead;
  /// If set, integers with no blocks go straight to its 8-bit y, and not to the sums. Its rows share a
  /// scaling.
  const Finish* to_codes;
};

struct StripMultiplier {
  void (*multiply)(const Strip& strip);
  /// Whether the rows hold int8 rather than uint8.
  bool takes_signed_rows;
};

StripMultiplier bfloat16_multiplier(Isa isa, const Core& core);
StripMultiplier integer_multiplier(Isa isa, const Core& core, bool has_blocks);

/// Writes `depth` rows, from a multiple of 8 on, as float32 panels that have room for a multiple of 8.
using ExpandPanels = void (*)(const Panels& panels, int64_t columns, int64_t first, int64_t depth, float* to);
ExpandPanels panel_expander(Isa isa);

}  // namespace ferrule::cpu::narrow
