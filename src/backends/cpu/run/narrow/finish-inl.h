// What one vector of columns shares on the way from sums to results.
#if defined(FERRULE_NARROW_FINISH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_NARROW_FINISH_INL_H_
#undef FERRULE_NARROW_FINISH_INL_H_
#else
#define FERRULE_NARROW_FINISH_INL_H_
#endif

#include "backends/cpu/run/narrow/finish.h"
#include "backends/cpu/run/narrow/lanes-inl.h"
#include "backends/cpu/run/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

/// Where all rows have one scaling, the offsets and the scales include it.
struct ColumnFactors {
  Vec totals, scales, bias;
  Words zeros, offsets;

  template <bool kPartial>
  static HWY_INLINE ColumnFactors of(const narrow::Finish& finish, int64_t column, int64_t lanes) {
    const auto entries = [&](const void* vector, float absent) HWY_ATTR {
      return vector != nullptr ? load_lanes<kPartial>(static_cast<const float*>(vector) + column, lanes)
                               : splat(absent);
    };
    ColumnFactors factors{entries(finish.totals, 0), entries(finish.scales, 1), entries(finish.sink.bias, 0),
                          as_words(entries(finish.zeros, 0)), as_words(entries(finish.offsets, 0))};
    if (finish.scalings != nullptr) return factors;
    factors.offsets = factors.offsets - as_words(factors.totals) * splat_word(finish.common.zero);
    factors.scales = factors.scales * splat(finish.common.scale);
    return factors;
  }
};

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
