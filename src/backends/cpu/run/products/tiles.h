// The register-tiled micro-kernels under Dense, Conv, MatMul and Attention.
#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/run/isa.h"
#include "backends/cpu/run/panels.h"
#include "backends/cpu/run/products/epilogue.h"

namespace ferrule::cpu {

/// The height of the usual tile. Rows are best handed out in multiples of it.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kPanelRowBytes = kPanelWidth * sizeof(float);

/// Where `column` is in the first row of the panels.
constexpr int64_t panel_offset(int64_t column, int64_t panel_stride) {
  const auto index = static_cast<uint64_t>(column);
  return static_cast<int64_t>(index / kPanelWidth) * panel_stride + static_cast<int64_t>(index % kPanelWidth);
}

/// Terms of a sum that are consecutive in memory: `depth` floats from offset `a` of each row, against as many
/// rows from offset `b` of each panel. A matrix product has one run, and a convolution up to one for each
/// tap.
struct Run {
  int64_t a;
  int64_t b;
  int64_t depth;
};

/// Into L2. It is only a hint, so the address need not point at anything.
[[gnu::always_inline]] inline void prefetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer could not be taken past its object.
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  // Or GCC drops a call of any function that only prefetches, as having no effect.
  asm volatile("");
}

/// The index, in a way that the compiler cannot follow. It would otherwise step a pointer for each row of a
/// tile.
template <class Index>
[[gnu::always_inline]] inline Index hidden(Index index) {
  if constexpr (sizeof(void*) == sizeof(int64_t)) asm("" : "+r"(index));
  return index;
}

/// How many floats of panels to work on at once: L2 must hold these, the next ones, and some rows.
inline int64_t block_floats(const Core& core) { return core.l2_bytes / 4 / int64_t{sizeof(float)}; }

/// Brings what comes next into the cache, a little with each tile, so that no tile waits for memory.
struct Lookahead {
  uintptr_t address = 0;
  /// Where a tile starts follows from its row, and from each panel that it covers.
  uintptr_t bytes_per_row = 0;
  uintptr_t bytes_per_panel = 0;
  /// A tile asks for a line, and moves on this far, each time that it has added this many terms.
  uintptr_t bytes_per_line = 0;
  int64_t terms_per_line = kInt64Max;

  uintptr_t at(int64_t row, int64_t column) const {
    return address + static_cast<uintptr_t>(column) / kPanelWidth * bytes_per_panel +
           static_cast<uintptr_t>(row) * bytes_per_row;
  }

  /// Asks for the line at `line` in each of kPanels panels.
  template <int64_t kPanels>
  [[gnu::always_inline]] void fetch(uintptr_t line) const {
#pragma GCC unroll 16
    for (int64_t panel = 0; panel < kPanels; ++panel)
      prefetch(line + static_cast<uintptr_t>(panel) * bytes_per_panel);
  }

  /// Spreads the first `depth` rows of each panel from `panels` over `rows` rows of the product.
  static Lookahead over_panels(const void* panels, int64_t panel_stride, int64_t depth, int64_t rows);
  /// Keeps ahead of rows that lie `stride` apart with few gaps. The panels take turns at their lines.
  static Lookahead over_rows(const float* rows, int64_t stride, int64_t columns);
};

/// Evenly spaced rows, times panels that fit the cache.
struct Product {
  const float* a = nullptr;
  int64_t a_stride = 0;
  int64_t rows = 0;
  const float* panels = nullptr;
  int64_t panel_stride = 0;
  int64_t columns = 0;
  std::span<const Run> runs;
  /// Of all the runs together.
  int64_t depth = 0;
  Lookahead lookahead;
  Sink sink;
  /// They are too large for the cache, and few rows read them once.
  bool has_distant_panels = false;
  /// The result is too large for L2.
  bool has_distant_rows = false;
};

struct Multiplier {
  void (*multiply)(const Product& product);
  /// Columns are best handed out in multiples of this, a power of two and at least kPanelWidth.
  int64_t tile_columns;
  int64_t lanes;

  /// How many columns to take at once, given the rows of each panel.
  int64_t block_columns(int64_t depth, const Core& core) const;
  /// About how long a product takes.
  int64_t cycles(int64_t rows, int64_t depth, int64_t columns) const;
};

const Multiplier& multiplier_for(Isa isa);

}  // namespace ferrule::cpu
