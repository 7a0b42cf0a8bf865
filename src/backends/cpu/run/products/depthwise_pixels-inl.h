// How the depthwise kernels write a vector of channels as 8-bit codes.
#if defined(FERRULE_DEPTHWISE_PIXELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_DEPTHWISE_PIXELS_INL_H_
#undef FERRULE_DEPTHWISE_PIXELS_INL_H_
#else
#define FERRULE_DEPTHWISE_PIXELS_INL_H_
#endif

#include "backends/cpu/run/narrow/lanes-inl.h"
#include "backends/cpu/run/products/depthwise.h"
#include "backends/cpu/run/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

/// Takes sums to codes. With kPartial, only the first `lanes` channels exist.
template <bool kPartial>
struct CodeWriter {
  Vec offset, scale, bias, low, high;
  int32_t zero;

  HWY_INLINE CodeWriter(const DepthwiseWork& work, int64_t channel, int64_t lanes)
      : offset(hn::Zero(kFloats)),
        scale(splat(work.codes.x_scale)),
        bias(load_bias<kPartial>(work.sink, channel, lanes)),
        low(splat(work.codes.low)),
        high(splat(work.codes.high)),
        zero(work.codes.y_zero) {
    if (work.codes.scales != nullptr)
      scale = scale * load_lanes<kPartial>(work.codes.scales + channel, lanes);
    if (const auto* offsets = reinterpret_cast<const float*>(work.codes.offsets))
      offset = hn::ConvertTo(kFloats, as_words(load_lanes<kPartial>(offsets + channel, lanes)));
  }

  /// The sums began at `offset`.
  HWY_INLINE void write(Vec sums, uint8_t* y, int64_t lanes) const {
    store_narrow(to_code(hn::MulAdd(sums, scale, bias), low, high, zero), y, kPartial ? lanes : kLanes);
  }
};

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
