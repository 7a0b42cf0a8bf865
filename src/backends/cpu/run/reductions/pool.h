// The plan that Pool's plain and vector loops share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/run/kernel.h"
#include "base/kinds.h"

namespace ferrule::cpu {

/// The taps of one output that lie inside x, along one axis.
struct PoolTaps {
  int64_t first;  ///< a place in x
  int64_t count;
  int64_t divisor;  ///< this axis's factor of an average's divisor
};

struct PoolAxis {
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  int64_t x_extent;
  int64_t y_extent;
  int64_t x_stride;
  int64_t y_stride;
  int64_t places_stride;

  /// How many taps from `start` on lie before `limit`.
  int64_t taps_before(int64_t start, int64_t limit) const {
    if (start >= limit) return 0;
    if (start + (size - 1) * dilation < limit) return size;
    return dilation == 1 ? limit - start : ceil_div(limit - start, dilation);
  }

  PoolTaps taps(int64_t output, PoolKind kind) const {
    const int64_t start = output * stride - before;
    const int64_t skipped = taps_before(start, 0);
    const int64_t count = taps_before(start, x_extent) - skipped;
    return {count > 0 ? start + skipped * dilation : 0, count,
            kind == PoolKind::kAverageWithPad ? taps_before(start, x_extent + after) : count};
  }
};

/// One row of y: all of W' and C. Offsets are in elements.
struct PoolRow {
  int64_t x_image;
  int64_t y;
  int64_t places;
  PoolTaps depth;
  PoolTaps height;
};

struct PoolPlan {
  PoolKind kind;
  bool is_x_empty;
  int64_t channels;
  /// Of the first only the extents and strides count.
  PoolAxis batch, depth, height, width;
  /// Outputs [inner_begin, inner_end) along W have all their taps inside x.
  int64_t inner_begin;
  int64_t inner_end;
  /// Each thread's share, for one row of x. 0 if windows are folded straight from x.
  int64_t scratch_floats;
  int64_t tasks;
  void (*pool_row)(const PoolPlan& plan, const PoolRow& row, const StepCall& call, float* scratch);
};

/// For float32 without places.
decltype(PoolPlan::pool_row) find_vector_pool(PoolKind kind, Isa isa);

}  // namespace ferrule::cpu
