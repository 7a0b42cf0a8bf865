// Pools float32 with vectors across channels, and across neighbouring pixels where their windows are
// adjacent.
#include <algorithm>
#include <limits>
#include <utility>

#include "backends/cpu/run/reductions/pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/reductions/pool_vectors.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/reductions/combine-inl.h"
#include "backends/cpu/run/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

struct Steps {
  int64_t count;
  int64_t step;
};

/// Pixels whose windows have the same taps, of which there is at least one.
struct Stretch {
  int64_t pixels;
  int64_t to_step;
  int64_t from_step;
  /// Adjacent floats in each pixel.
  int64_t length;
  Steps outer;
  Steps middle;
  Steps inner;
  float factor;
};

/// Kept apart so that the compiler holds each in a register.
struct FourVectors {
  Vec a, b, c, d;
};

/// Folds four vectors at once, at `from` and three offsets from it. Four hide each other's latency.
template <ReduceKind kKind, bool kWhole>
HWY_INLINE FourVectors fold_four(const Stretch& stretch, const float* from, int64_t second, int64_t third,
                                 int64_t fourth) {
  const auto read = [&](const float* at) { return kWhole ? load(at) : load_first(at, stretch.length); };
  const Vec identity = splat(identity_of<kKind, float>());
  FourVectors total{identity, identity, identity, identity};
  for (int64_t i = 0; i < stretch.outer.count; ++i) {
    for (int64_t j = 0; j < stretch.middle.count; ++j) {
      const float* line = from + i * stretch.outer.step + j * stretch.middle.step;
      for (int64_t k = 0; k < stretch.inner.count; ++k) {
        const float* tap = line + k * stretch.inner.step;
        total.a = combine_lanes<kKind>(total.a, read(tap));
        total.b = combine_lanes<kKind>(total.b, read(tap + second));
        total.c = combine_lanes<kKind>(total.c, read(tap + third));
        total.d = combine_lanes<kKind>(total.d, read(tap + fourth));
      }
    }
  }
  if constexpr (kKind == ReduceKind::kSum) {
    const Vec factor = splat(stretch.factor);
    total = {hn::Mul(total.a, factor), hn::Mul(total.b, factor), hn::Mul(total.c, factor),
             hn::Mul(total.d, factor)};
  }
  return total;
}

/// Four vectors of one pixel at a time. At its end they overlap.
template <ReduceKind kKind>
HWY_NOINLINE void fold_long_pixels(const Stretch stretch, float* to, const float* from) {
  for (int64_t pixel = 0; pixel < stretch.pixels; ++pixel) {
    for (int64_t next = 0; next < stretch.length; next += 4 * kLanes) {
      const int64_t first = std::min(next, stretch.length - kLanes);
      const int64_t room = stretch.length - kLanes - first;
      const int64_t second = std::min(kLanes, room);
      const int64_t third = std::min(2 * kLanes, room);
      const int64_t fourth = std::min(3 * kLanes, room);
      const FourVectors total =
          fold_four<kKind, true>(stretch, from + pixel * stretch.from_step + first, second, third, fourth);
      float* at = to + pixel * stretch.to_step + first;
      store(total.a, at);
      store(total.b, at + second);
      store(total.c, at + third);
      store(total.d, at + fourth);
    }
  }
}

/// One vector of four pixels at a time. Past the last pixel it is repeated.
template <ReduceKind kKind, bool kWhole>
HWY_NOINLINE void fold_short_pixels(const Stretch stretch, float* to, const float* from) {
  for (int64_t pixel = 0; pixel < stretch.pixels; pixel += 4) {
    const int64_t room = stretch.pixels - 1 - pixel;
    const int64_t second = std::min<int64_t>(1, room);
    const int64_t third = std::min<int64_t>(2, room);
    const int64_t fourth = std::min<int64_t>(3, room);
    // In a dense row, the spare lanes of a whole store fall on pixels that are written later.
    const bool stores_whole =
        kWhole || (stretch.to_step == stretch.length && (room - 2) * stretch.length >= kLanes);
    const auto write = [&](Vec value, float* at) {
      stores_whole ? store(value, at) : store_first(value, at, stretch.length);
    };
    for (int64_t next = 0; next < stretch.length; next += kLanes) {
      const int64_t first = kWhole ? std::min(next, stretch.length - kLanes) : 0;
      const int64_t step = stretch.from_step;
      const FourVectors total = fold_four<kKind, kWhole>(stretch, from + pixel * step + first, second * step,
                                                         third * step, fourth * step);
      float* at = to + pixel * stretch.to_step + first;
      write(total.a, at);
      write(total.b, at + second * stretch.to_step);
      write(total.c, at + third * stretch.to_step);
      write(total.d, at + fourth * stretch.to_step);
    }
  }
}

template <ReduceKind kKind>
HWY_INLINE void fold(Stretch stretch, float* to, const float* from) {
  if (stretch.to_step == stretch.length && stretch.from_step == stretch.length)
    stretch.length *= std::exchange(stretch.pixels, 1);
  if (stretch.length < kLanes) return fold_short_pixels<kKind, false>(stretch, to, from);
  if (stretch.length < 4 * kLanes && stretch.pixels > 1)
    return fold_short_pixels<kKind, true>(stretch, to, from);
  fold_long_pixels<kKind>(stretch, to, from);
}

/// For pixels that are a fraction of a vector, in a row with no gaps: folds a window at every float, a vector
/// at a time, and keeps those that the stride selects.
template <ReduceKind kKind>
HWY_NOINLINE void fold_all_and_pick(const Stretch stretch, float* to, const float* from) {
  constexpr int64_t kBatch = 512;
  HWY_ALIGN float folded[kBatch + kLanes];
  const int64_t batch = kBatch / stretch.from_step;
  for (int64_t first = 0; first < stretch.pixels; first += batch) {
    const int64_t pixels = std::min(batch, stretch.pixels - first);
    Stretch all = stretch;
    all.pixels = 1;
    all.length += (pixels - 1) * stretch.from_step;
    store(hn::Zero(kFloats), folded + all.length);
    fold<kKind>(all, folded, from + first * stretch.from_step);
    float* picked = to + first * stretch.to_step;
    int64_t pixel = 0;
    if (stretch.length == 1) {
      for (; pixel < pixels; ++pixel) picked[pixel * stretch.to_step] = folded[pixel * stretch.from_step];
    }
    for (; stretch.to_step == stretch.length && (pixels - pixel) * stretch.length >= kLanes; ++pixel)
      store(load(folded + pixel * stretch.from_step), picked + pixel * stretch.to_step);
    for (; pixel < pixels; ++pixel)
      store_first(load(folded + pixel * stretch.from_step), picked + pixel * stretch.to_step, stretch.length);
  }
}

template <ReduceKind kKind>
void pool_row(const PoolPlan& plan, const PoolRow& row, const StepCall& call, float* scratch) {
  const PoolAxis& width = plan.width;
  const float* x = call.operand<float>(0) + row.x_image + row.depth.first * plan.depth.x_stride +
                   row.height.first * plan.height.x_stride;
  int64_t x_stride = width.x_stride;
  // An axis with one tap may have a dilation so large that its step would overflow.
  const auto steps = [](const PoolTaps& taps, const PoolAxis& axis, int64_t stride) {
    return Steps{taps.count, taps.count > 1 ? axis.dilation * stride : 0};
  };
  Steps depth = steps(row.depth, plan.depth, plan.depth.x_stride);
  Steps height = steps(row.height, plan.height, plan.height.x_stride);
  const int64_t lines = depth.count * height.count;
  if (plan.scratch_floats > 0 && lines > 1) {
    fold<kKind>({width.x_extent, plan.channels, x_stride, plan.channels, {1, 0}, depth, height, 1}, scratch,
                x);
    x = scratch;
    x_stride = plan.channels;
    depth = height = {1, 0};
  }
  const auto area = static_cast<float>(row.depth.divisor * row.height.divisor);
  for (int64_t w = 0; w < width.y_extent;) {
    const PoolTaps taps = width.taps(w, plan.kind);
    // Negative padding after x can shrink the divisor even of a window that lies inside x.
    const bool is_inner = w == plan.inner_begin && w < plan.inner_end && width.after >= 0;
    const int64_t pixels = is_inner ? plan.inner_end - w : 1;
    float* y = call.operand<float>(1) + row.y + w * width.y_stride;
    const float divisor = area * static_cast<float>(taps.divisor);
    if (lines > 0 && taps.count > 0 && divisor > 0) {
      const Stretch stretch{pixels,
                            width.y_stride,
                            pixels > 1 ? width.stride * x_stride : 0,
                            plan.channels,
                            depth,
                            height,
                            steps(taps, width, x_stride),
                            kKind == ReduceKind::kSum ? 1 / divisor : 1};
      const bool picks = pixels > 4 && width.stride > 1 && x_stride == plan.channels &&
                         plan.channels < kLanes && stretch.from_step <= 2 * kLanes;
      const float* first = x + taps.first * x_stride;
      picks ? fold_all_and_pick<kKind>(stretch, y, first) : fold<kKind>(stretch, y, first);
    } else {
      const float empty = kKind == ReduceKind::kMax ? std::numeric_limits<float>::lowest() : 0;
      for (int64_t i = 0; i < pixels; ++i) std::fill_n(y + i * width.y_stride, plan.channels, empty);
    }
    w += pixels;
  }
}

auto pool_row_for(PoolKind kind) {
  return kind == PoolKind::kMax ? &pool_row<ReduceKind::kMax> : &pool_row<ReduceKind::kSum>;
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

decltype(PoolPlan::pool_row) find_vector_pool(PoolKind kind, Isa isa) {
  return FERRULE_FOR_ISA(isa, pool_row_for(kind));
}

}  // namespace ferrule::cpu
#endif
