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

/// Brings what comes next into the cache, a little with each tile, so that no tile waits for memory.
struct Lookahead {
  /// Only a hint, so it is an address that need not point at anything.
  uintptr_t address = 0;
  /// Where a tile starts follows from its row, and from each panel that it covers.
  uintptr_t bytes_per_row = 0;
  uintptr_t bytes_per_panel = 0;
  /// A tile asks for a line, and moves on this far, each time that it has added this many terms.
  uintptr_t bytes_per_line = 0;
  int64_t terms_per_line = kInt64Max;

  /// Spreads the first `depth` rows of each panel from `panels` over `rows` rows of the product.
  static Lookahead over_panels(const float* panels, int64_t panel_stride, int64_t depth, int64_t rows);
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
};

struct Multiplier {
  void (*multiply)(const Product& product);
  /// Columns are best handed out in multiples of this, a power of two and at least kPanelWidth.
  int64_t tile_columns;
  /// How many floats of panels to work on at once: L2 must hold these, the next ones, and some rows.
  int64_t block_floats;
  int64_t products_per_cycle;

  /// How many columns to take at once, given the rows of each panel.
  int64_t block_columns(int64_t depth) const;
  /// About how long a product takes.
  int64_t cycles(int64_t rows, int64_t depth, int64_t columns) const;
};

const Multiplier& multiplier_for(Isa isa);

}  // namespace ferrule::cpu
