#include "backends/cpu/run/movement/resize_blend.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/movement/resize_blend.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

/// Channels from `first` on. kTaps is 0 for any number.
template <class T, int64_t kTaps>
HWY_NOINLINE void blend_elements(const Blend blend, int64_t first, T* to, const T* from) {
  const int64_t taps = kTaps > 0 ? kTaps : blend.taps;
  for (int64_t channel = first; channel < blend.channels; ++channel) {
    T* to_channel = to + channel * blend.to_channel_step;
    const T* from_channel = from + channel * blend.from_channel_step;
    for (int64_t pixel = 0; pixel < blend.pixels; ++pixel) {
      const int64_t* offsets = blend.offsets + pixel * blend.table_step;
      const T* weights = static_cast<const T*>(blend.weights) + pixel * blend.table_step;
      const T* source = from_channel + pixel * blend.from_step;
      T sum = weights[0] * source[offsets[0]];
      HWY_UNROLL(3)
      for (int64_t tap = 1; tap < taps; ++tap) sum += weights[tap] * source[offsets[tap]];
      T& target = to_channel[pixel * blend.to_step];
      target = kTaps == 0 && blend.accumulates ? target + sum : sum;
    }
  }
}

/// Channels up to `end`, a whole number of vectors.
template <int64_t kTaps>
HWY_NOINLINE void blend_vectors(const Blend blend, int64_t end, float* to, const float* from) {
  for (int64_t pixel = 0; pixel < blend.pixels; ++pixel) {
    const int64_t* offsets = blend.offsets + pixel * blend.table_step;
    const float* weights = static_cast<const float*>(blend.weights) + pixel * blend.table_step;
    const float* source = from + pixel * blend.from_step;
    float* target = to + pixel * blend.to_step;
    if constexpr (kTaps == 2) {
      const float* left = source + offsets[0];
      const float* right = source + offsets[1];
      const Vec left_weight = splat(weights[0]);
      const Vec right_weight = splat(weights[1]);
      for (int64_t i = 0; i < end; i += kLanes)
        store(hn::MulAdd(load(right + i), right_weight, hn::Mul(load(left + i), left_weight)), target + i);
    } else {
      for (int64_t i = 0; i < end; i += kLanes) {
        Vec sum = kTaps == 0 && blend.accumulates ? load(target + i) : hn::Zero(kFloats);
        HWY_UNROLL(4)
        for (int64_t tap = 0; tap < (kTaps > 0 ? kTaps : blend.taps); ++tap)
          sum = hn::MulAdd(load(source + offsets[tap] + i), splat(weights[tap]), sum);
        store(sum, target + i);
      }
    }
  }
}

/// Channels from `first` on, which are fewer than a vector.
template <int64_t kTaps>
HWY_NOINLINE void blend_last_lanes(const Blend blend, int64_t first, float* to, const float* from) {
  const int64_t count = blend.channels - first;
  for (int64_t pixel = 0; pixel < blend.pixels; ++pixel) {
    const int64_t* offsets = blend.offsets + pixel * blend.table_step;
    const float* weights = static_cast<const float*>(blend.weights) + pixel * blend.table_step;
    const float* source = from + pixel * blend.from_step + first;
    float* target = to + pixel * blend.to_step + first;
    Vec sum = kTaps == 0 && blend.accumulates ? load_first(target, count) : hn::Zero(kFloats);
    HWY_UNROLL(4)
    for (int64_t tap = 0; tap < (kTaps > 0 ? kTaps : blend.taps); ++tap)
      sum = hn::MulAdd(load_first(source + offsets[tap], count), splat(weights[tap]), sum);
    // In a dense row, the spare lanes of a whole store fall on pixels that are written later.
    const bool stores_whole =
        !blend.accumulates && blend.to_step == count && (blend.pixels - pixel) * count >= kLanes;
    stores_whole ? store(sum, target) : store_first(sum, target, count);
  }
}

template <int64_t kTaps>
void blend_floats_with(const Blend& blend, float* to, const float* from) {
  const bool is_unit = blend.to_channel_step == 1 && blend.from_channel_step == 1;
  const int64_t end = is_unit ? blend.channels / kLanes * kLanes : 0;
  if (end > 0) blend_vectors<kTaps>(blend, end, to, from);
  if (is_unit && end + 1 < blend.channels) return blend_last_lanes<kTaps>(blend, end, to, from);
  if (end < blend.channels) blend_elements<float, kTaps>(blend, end, to, from);
}

void blend_floats(const Blend& blend, void* to, const void* from) {
  const int64_t taps = blend.accumulates ? 0 : blend.taps;
  const auto run = taps == 2 ? blend_floats_with<2> : taps == 4 ? blend_floats_with<4> : blend_floats_with<0>;
  run(blend, static_cast<float*>(to), static_cast<const float*>(from));
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

BlendFunction find_blend(bool is_double, Isa isa) {
  if (!is_double) return FERRULE_FOR_ISA(isa, blend_floats);
  return [](const Blend& blend, void* to, const void* from) {
    HWY_STATIC_DISPATCH(blend_elements)<double, 0>(blend, 0, static_cast<double*>(to),
                                                   static_cast<const double*>(from));
  };
}

}  // namespace ferrule::cpu
#endif
