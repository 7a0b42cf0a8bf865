// combine.h's folds, for vectors of float32.
#if defined(FERRULE_COMBINE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_COMBINE_INL_H_
#undef FERRULE_COMBINE_INL_H_
#else
#define FERRULE_COMBINE_INL_H_
#endif

#include "backends/cpu/run/reductions/combine.h"
#include "backends/cpu/run/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

template <ReduceKind kKind>
HWY_INLINE Vec combine_lanes(Vec total, Vec value) {
  if constexpr (kKind == ReduceKind::kSum) return hn::Add(total, value);
  if constexpr (kKind == ReduceKind::kProd) return hn::Mul(total, value);
  const Vec extreme = kKind == ReduceKind::kMax ? hn::Max(value, total) : hn::Min(value, total);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
  // These instructions give their second operand if either is NaN.
  const auto unordered = hn::IsNaN(value);
#else
  const auto unordered = hn::Or(hn::IsNaN(value), hn::IsNaN(total));
#endif
  // A lane of all ones is a NaN.
  return hn::Or(extreme, hn::VecFromMask(kFloats, unordered));
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
