// The products of a recurrent layer: rows of inputs or of state, times each gate's weights.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/run/isa.h"
#include "base/checked.h"

namespace ferrule::cpu {

inline constexpr int64_t kMaxGates = 4;

/// For each gate, sum = start + rows * weights. Rows of `start` and `sum` are padded to whole vectors.
struct GateProduct {
  struct Gate {
    /// May be `sum` itself.
    const float* start;
    /// 0 if every row starts alike.
    int64_t start_stride;
    float* sum;
  };

  const float* const* rows;
  int64_t row_count;
  int64_t depth;
  /// The first gate's weights, which the others' follow.
  const float* panels;
  /// The padded length of a row of sums.
  int64_t width;
  Gate gates[kMaxGates];
};

/// Work is dealt out in chunks of this many vectors of columns, counted through the gates in turn.
inline constexpr int64_t kChunkVectors = 8;

/// Computes the vectors of columns [first, first + count), where count is at most kChunkVectors.
using ChunkFunction = void (*)(const GateProduct& product, int64_t first, int64_t count);

ChunkFunction find_chunk_function(Isa isa);

/// About how long a product takes. With few rows, reading the weights is what counts.
inline int64_t product_cycles(int64_t rows, int64_t depth, int64_t columns) {
  return saturating_mul(std::max<int64_t>(rows, 3), saturating_mul(depth, columns)) / 16;
}

}  // namespace ferrule::cpu
