// Takes a tile of sums from registers to a Sink.
#if defined(FERRULE_PRODUCTS_EPILOGUE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_PRODUCTS_EPILOGUE_INL_H_
#undef FERRULE_PRODUCTS_EPILOGUE_INL_H_
#else
#define FERRULE_PRODUCTS_EPILOGUE_INL_H_
#endif

#include "backends/cpu/run/elementwise/bundle-inl.h"
#include "backends/cpu/run/products/epilogue.h"

#ifndef FERRULE_FOR_TILE
#define FERRULE_FOR_TILE(row, vector) FERRULE_UNROLLED(row, kRows) FERRULE_UNROLLED(vector, kVectors)
#endif

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

inline constexpr bool kHas32Registers = kLanes == 16 || HWY_ARCH_ARM_A64;

/// With kPartial, only the first `lanes` lanes exist in memory.
template <bool kPartial>
HWY_INLINE Vec load_lanes(const float* from, int64_t lanes) {
  return kPartial ? load_first(from, lanes) : load(from);
}

template <bool kPartial>
HWY_INLINE Vec load_bias(const Sink& sink, int64_t channel, int64_t lanes) {
  return sink.bias != nullptr ? load_lanes<kPartial>(sink.bias + channel, lanes) : hn::Zero(kFloats);
}

template <bool kPartial, int kRows, int kVectors>
HWY_INLINE void add_to_tile(Vec (&sums)[kRows][kVectors], const float* from, int64_t stride, int64_t lanes) {
  FERRULE_FOR_TILE(r, v) {
    Vec& sum = sums[r][v];
    sum = hn::Add(sum, load_lanes<kPartial>(from + r * stride + v * kLanes, lanes));
  }
}

template <bool kPartial, int kRows, int kVectors>
HWY_INLINE void activate_tile(Vec (&sums)[kRows][kVectors], const Sink& sink, int64_t column, int64_t lanes) {
  const Activation& activation = sink.activation;
  if (activation.kind == Activation::kRelu || activation.kind == Activation::kClamp) {
    const Vec low = splat(activation.kind == Activation::kRelu ? 0 : activation.alpha);
    FERRULE_FOR_TILE(r, v) { sums[r][v] = at_least(sums[r][v], low); }
    if (activation.kind == Activation::kRelu) return;
    const Vec high = splat(activation.beta);
    FERRULE_FOR_TILE(r, v) { sums[r][v] = at_most(sums[r][v], high); }
  } else if (activation.kind != Activation::kNone) {
    FERRULE_UNROLLED(v, kVectors) {
      const Vec slope = activation.kind == Activation::kPRelu
                            ? load_lanes<kPartial>(sink.slope + column + v * kLanes, lanes)
                            : splat(activation.alpha);
      FERRULE_UNROLLED(r, kRows) {
        const Vec x = sums[r][v];
        sums[r][v] = hn::IfThenElse(hn::Lt(x, hn::Zero(kFloats)), hn::Mul(x, slope), x);
      }
    }
  }
}

/// Stores sums that already hold the bias. A called activation, and what follows it, is left to
/// finish_called.
template <bool kPartial, int kRows, int kVectors>
HWY_INLINE void finish_tile(Vec (&sums)[kRows][kVectors], const Sink& sink, int64_t row, int64_t column,
                            int64_t lanes) {
  if (sink.before != nullptr) {
    add_to_tile<kPartial>(sums, sink.before + row * sink.before_stride + column, sink.before_stride, lanes);
  }
  if (sink.activation.kind != Activation::kCalled) {
    activate_tile<kPartial>(sums, sink, column, lanes);
    if (sink.after != nullptr) {
      add_to_tile<kPartial>(sums, sink.after + row * sink.after_stride + column, sink.after_stride, lanes);
    }
  }
  const int64_t stride = sink.y_stride;
  float* y = sink.y + row * stride + column;
  FERRULE_FOR_TILE(r, v) {
    float* to = y + r * stride + v * kLanes;
    if constexpr (kPartial) {
      store_first(sums[r][v], to, lanes);
    } else {
      store(sums[r][v], to);
    }
  }
}

/// Completes rows that finish_tile has stored, while they are still in L1.
inline void finish_called(const Sink& sink, int64_t row, int64_t rows, int64_t columns) {
  const Activation& activation = sink.activation;
  if (activation.kind != Activation::kCalled) return;
  float* first = sink.y + row * sink.y_stride;
  const bool joined = sink.y_stride == columns;
  activation.function(first, first, joined ? 1 : rows, joined ? rows * columns : columns, sink.y_stride,
                      sink.y_stride, activation.alpha, activation.beta);
  if (sink.after == nullptr) return;
  for (int64_t r = row; r < row + rows; ++r) {
    float* y = sink.y + r * sink.y_stride;
    const float* after = sink.after + r * sink.after_stride;
    int64_t c = 0;
    for (; c + kLanes <= columns; c += kLanes) store(hn::Add(load(y + c), load(after + c)), y + c);
    for (; c < columns; ++c) y[c] += after[c];
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
