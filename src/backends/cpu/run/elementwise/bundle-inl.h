// Several vectors that go through each operation together. A long formula on one vector is a chain of
// dependent instructions, and a core looks too few instructions ahead to overlap many such chains itself.
#if defined(FERRULE_BUNDLE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_BUNDLE_INL_H_
#undef FERRULE_BUNDLE_INL_H_
#else
#define FERRULE_BUNDLE_INL_H_
#endif

#include <type_traits>

#include "backends/cpu/run/simd-inl.h"

#ifndef FERRULE_UNROLLED
/// A loop over a constant count that is always unrolled, so that arrays of vectors stay in registers.
#define FERRULE_UNROLLED(i, count) HWY_UNROLL(16) for (int64_t i = 0; i < (count); ++i)
/// For arithmetic that touches no memory. A sanitizer's checks of its references would pin every intermediate
/// value to the stack, and make compiling many times slower.
#define FERRULE_IN_REGISTERS HWY_INLINE __attribute__((no_sanitize("address", "undefined")))
#endif

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

/// min(x, limit) and max(x, limit) that keep a NaN in x, which Highway's leave to the target.
HWY_INLINE Vec at_most(Vec x, Vec limit) {
#if HWY_TARGET <= HWY_SSSE3
  return hn::Min(limit, x);
#else
  return hn::IfThenElse(x > limit, limit, x);
#endif
}

HWY_INLINE Vec at_least(Vec x, Vec limit) {
#if HWY_TARGET <= HWY_SSSE3
  return hn::Max(limit, x);
#else
  return hn::IfThenElse(x < limit, limit, x);
#endif
}

template <int64_t N>
struct Bundle {
  Vec parts[N];

  FERRULE_IN_REGISTERS Bundle() {}
  FERRULE_IN_REGISTERS Bundle(Vec value) { FERRULE_UNROLLED(i, N) parts[i] = value; }
  FERRULE_IN_REGISTERS Bundle(float value) : Bundle(splat(value)) {}

  FERRULE_IN_REGISTERS Vec& operator[](int64_t i) { return parts[i]; }
  FERRULE_IN_REGISTERS const Vec& operator[](int64_t i) const { return parts[i]; }
};

/// An argument that may also be a float or one vector.
template <int64_t N>
using Like = const std::type_identity_t<Bundle<N>>&;

#define FERRULE_FOR_PARTS(signature, part)   \
  template <int64_t N>                       \
  FERRULE_IN_REGISTERS Bundle<N> signature { \
    Bundle<N> result;                        \
    FERRULE_UNROLLED(i, N) result[i] = part; \
    return result;                           \
  }

FERRULE_FOR_PARTS(operator+(const Bundle<N>& a, Like<N> b), a[i] + b[i])
FERRULE_FOR_PARTS(operator-(const Bundle<N>& a, Like<N> b), a[i] - b[i])
FERRULE_FOR_PARTS(operator*(const Bundle<N>& a, Like<N> b), (a[i] * b[i]))
FERRULE_FOR_PARTS(operator/(const Bundle<N>& a, Like<N> b), a[i] / b[i])
FERRULE_FOR_PARTS(mul_add(const Bundle<N>& a, Like<N> b, Like<N> c), hn::MulAdd(a[i], b[i], c[i]))
FERRULE_FOR_PARTS(magnitude(const Bundle<N>& x), hn::Abs(x[i]))
FERRULE_FOR_PARTS(with_sign(const Bundle<N>& x, Like<N> sign), hn::CopySign(x[i], sign[i]))
FERRULE_FOR_PARTS(at_most(const Bundle<N>& x, Like<N> limit), at_most(x[i], limit[i]))
FERRULE_FOR_PARTS(at_least(const Bundle<N>& x, Like<N> limit), at_least(x[i], limit[i]))
FERRULE_FOR_PARTS(if_less(const Bundle<N>& a, Like<N> b, Like<N> yes, Like<N> no),
                  hn::IfThenElse(a[i] < b[i], yes[i], no[i]))
/// The floats whose exponent fields are the lowest bits of x.
FERRULE_FOR_PARTS(low_bits_as_exponent(const Bundle<N>& x),
                  hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), x[i]))))

#undef FERRULE_FOR_PARTS

template <int64_t N>
HWY_INLINE Bundle<N> load_bundle(const float* from, int64_t step = kLanes) {
  Bundle<N> result;
  FERRULE_UNROLLED(i, N) result[i] = load(from + i * step);
  return result;
}

template <int64_t N>
HWY_INLINE void store_bundle(const Bundle<N>& value, float* to, int64_t step = kLanes) {
  FERRULE_UNROLLED(i, N) store(value[i], to + i * step);
}

template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> clamp(const Bundle<N>& x, Like<N> low, Like<N> high) {
  return at_most(at_least(x, low), high);
}

/// The coefficients start with the constant term.
template <int64_t N, class... Rest>
FERRULE_IN_REGISTERS Bundle<N> polynomial(const Bundle<N>& x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return mul_add(polynomial(x, rest...), x, first);
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
