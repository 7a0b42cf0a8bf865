// The functions that activations are made of, on a bundle. NaN gives NaN, and the relative error is under
// 1e-6 unless a function says otherwise. The polynomials are minimax fits on the stated ranges.
#if defined(FERRULE_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_MATH_INL_H_
#undef FERRULE_MATH_INL_H_
#else
#define FERRULE_MATH_INL_H_
#endif

#include <numbers>

#include "backends/cpu/run/elementwise/bundle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

/// Adding this rounds a small float to an integer, which then stands in the sum's lowest bits.
inline constexpr float kRounder = 0x1.8p23F;

/// Splits x into n * ln 2 + remainder, and gives 2^(kSign * n + kShift) with it.
template <int kSign, int kShift, int64_t N>
FERRULE_IN_REGISTERS Bundle<N> reduce_by_ln2(const Bundle<N>& x, Bundle<N>& power) {
  constexpr float kBiasedRounder = kRounder + 127 + kShift;
  const Bundle<N> rounded = mul_add(x, kSign * std::numbers::log2e_v<float>, kBiasedRounder);
  const Bundle<N> n = rounded - kBiasedRounder;
  power = low_bits_as_exponent(rounded);
  if constexpr (HWY_NATIVE_FMA) {
    return mul_add(n, -kSign * std::numbers::ln2_v<float>, x);
  } else {
    // Few enough bits that its product with n is exact.
    constexpr float kHead = 0x1.62ep-1F;
    constexpr auto kTail = static_cast<float>(std::numbers::ln2 - kHead);
    return mul_add(n, -kSign * kTail, mul_add(n, -kSign * kHead, x));
  }
}

/// exp(kSign * x) is the result times `power`. The power is one short, so that it is finite where the product
/// overflows, and exactly 0 where the product would be subnormal.
template <int kSign, int64_t N>
FERRULE_IN_REGISTERS Bundle<N> exp_factors(const Bundle<N>& x, Bundle<N>& power) {
  const Bundle<N> bounded = kSign > 0 ? clamp(x, -87.3F, 89.0F) : clamp(x, -89.0F, 87.3F);
  // 2 exp(r) for |r| <= ln 2 / 2.
  return polynomial(reduce_by_ln2<kSign, -1>(bounded, power), 2.0F, kSign * 1.9999994F, 0.999982953F,
                    kSign * 0.333352745F, 0.0837962404F, kSign * 0.0165805873F);
}

/// Gives 0 in place of results under 1.7e-38, since subnormal numbers are slow on many cores.
template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> vector_exp(const Bundle<N>& x) {
  Bundle<N> power;
  const Bundle<N> factor = exp_factors<1>(x, power);
  return factor * power;
}

/// exp(x) - 1, for |x| <= 80.
template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> vector_expm1(const Bundle<N>& x) {
  Bundle<N> power;
  const Bundle<N> r = reduce_by_ln2<1, 0>(x, power);
  const Bundle<N> curve =
      polynomial(r, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836654101F, 0.0013882526F);
  return mul_add(mul_add(curve, r * r, r), power, power - 1.0F);
}

/// 1 + exp(-x).
template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> inverse_of_sigmoid(const Bundle<N>& x) {
  Bundle<N> power;
  const Bundle<N> factor = exp_factors<-1>(x, power);
  return mul_add(factor, power, 1.0F);
}

template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> vector_sigmoid(const Bundle<N>& x) {
  return Bundle<N>(1.0F) / inverse_of_sigmoid(x);
}

template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> vector_silu(const Bundle<N>& x) {
  return x / inverse_of_sigmoid(x);
}

template <int64_t N>
struct Ratio {
  Bundle<N> above;
  Bundle<N> below;
};

/// A polynomial of degree 4, arranged to wait for three multiplications in a row rather than four.
template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> quartic(const Bundle<N>& x, const Bundle<N>& square, float c1, float c2,
                                       float c3, float c4) {
  return mul_add(polynomial(x, c2, c3, c4), square, polynomial(x, 1.0F, c1));
}

/// tanh(x), fitted for |x| <= 8.5. Beyond that it creeps past 1.
template <int64_t N>
FERRULE_IN_REGISTERS Ratio<N> tanh_ratio(const Bundle<N>& x) {
  const Bundle<N> x2 = x * x;
  const Bundle<N> x4 = x2 * x2;
  return {x * quartic(x2, x4, 0.1341324F, 0.00353401829F, 2.12509003e-05F, 1.42690215e-08F),
          quartic(x2, x4, 0.467465609F, 0.0260227192F, 0.000334885059F, 8.14504062e-07F)};
}

template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> vector_tanh(const Bundle<N>& x) {
  const Ratio<N> ratio = tanh_ratio(clamp(x, -10.0F, 10.0F));
  return clamp(ratio.above / ratio.below, -1.0F, 1.0F);
}

/// (1 + u)^2 - 1, without losing a small u.
template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> square_above_one(const Bundle<N>& u) {
  return mul_add(u, u, u + u);
}

/// The 16th root of 1 / erfc(a) is close to a polynomial, fitted for 0 <= a <= 4.2.
template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> vector_erf(const Bundle<N>& x) {
  const Bundle<N> a = at_most(magnitude(x), 4.2F);
  Bundle<N> u = a * polynomial(a, 0.0705236718F, 0.0422759727F, 0.00928915013F, 0.000128303102F,
                               0.00028961568F, 4.05079591e-05F);
  FERRULE_UNROLLED(i, 4) u = square_above_one(u);
  return with_sign(u / (u + 1.0F), x);
}

/// The same form as vector_erf's. The error is under 5e-7 |x|, so the negative tail is not relatively exact.
template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> vector_gelu(const Bundle<N>& x) {
  const Bundle<N> a = magnitude(x);
  const Bundle<N> u = a * polynomial(a, 0.0498673469F, 0.0211409964F, 0.00327765336F, 3.7975351e-05F,
                                     4.8903381e-05F, 5.38093173e-06F);
  const Bundle<N> fourth = square_above_one(square_above_one(u)) + 1.0F;
  const Bundle<N> eighth = fourth * fourth;
  const Bundle<N> tail = Bundle<N>(0.5F) / (eighth * eighth);
  return x * (with_sign(Bundle<N>(0.5F), x) + 0.5F - with_sign(tail, x));
}

HWY_INLINE Vec vector_exp(Vec x) { return vector_exp(Bundle<1>(x))[0]; }

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
