// Logarithm, sine and cosine of a vector, over the whole range of floats.
#if defined(FERRULE_LOG_TRIG_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_LOG_TRIG_INL_H_
#undef FERRULE_LOG_TRIG_INL_H_
#else
#define FERRULE_LOG_TRIG_INL_H_
#endif

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "backends/cpu/run/elementwise/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

HWY_INLINE Vec vector_log(Vec x) {
  using Limits = std::numeric_limits<float>;
  constexpr hn::RebindToSigned<Floats> kInts;
  constexpr auto kRootOfHalf = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  const auto is_small = x < splat(Limits::min());
  const auto bits = hn::BitCast(kInts, hn::Abs(hn::IfThenElse(is_small, x * splat(0x1p24F), x)));

  // x = 2^exponent * (1 + f), with 1 + f between the roots of 1/2 and 2.
  const auto offset = bits - hn::Set(kInts, kRootOfHalf);
  const Vec exponent =
      hn::ConvertTo(kFloats, hn::ShiftRight<23>(offset)) - hn::IfThenElseZero(is_small, splat(24));
  const auto mantissa = hn::And(offset, hn::Set(kInts, 0x7FFFFF)) + hn::Set(kInts, kRootOfHalf);
  const Bundle<1> f = hn::BitCast(kFloats, mantissa) - splat(1);
  const Bundle<1> square = f * f;
  const Bundle<1> curve =
      mul_add(polynomial(square, 0.333339512F, 0.199620679F, 0.149180025F, 0.0873491243F), f,
              polynomial(square, -0.499999911F, -0.250017554F, -0.165704951F, -0.143076435F));
  const Vec finite = hn::MulAdd(exponent, splat(std::numbers::ln2_v<float>), mul_add(curve, square, f)[0]);

  const Vec positive = hn::IfThenElse(x == splat(Limits::infinity()), x, finite);
  const Vec other = hn::IfThenElse(x == splat(0), splat(-Limits::infinity()), splat(Limits::quiet_NaN()));
  return hn::IfThenElse(x > splat(0), positive, other);
}

/// Calls a scalar function on each lane.
HWY_NOINLINE inline Vec each_lane(Vec x, float (*function)(float)) {
  HWY_ALIGN float lanes[kLanes];
  hn::Store(x, kFloats, lanes);
  for (float& lane : lanes) lane = function(lane);
  return hn::Load(kFloats, lanes);
}

/// The first 11 bits of a number, whose product with a count of half turns is exact.
constexpr double leading_bits(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & (~uint64_t{0} << 42));
}

template <bool kCosine>
HWY_INLINE Vec vector_sine(Vec x) {
  // Taking x down to a quarter turn either side of a zero loses accuracy beyond this.
  constexpr float kLimit = HWY_NATIVE_FMA ? 1e5F : 1e4F;
  const Vec turns = hn::MulAdd(x, splat(std::numbers::inv_pi_v<float>), splat(kCosine ? 0.5F : 0.0F));
  const Vec rounded = turns + splat(kRounder);
  const Vec zero_at = rounded - splat(kRounder) - splat(kCosine ? 0.5F : 0.0F);

  constexpr double kPi = std::numbers::pi;
  constexpr double kFirst = leading_bits(kPi);
  constexpr double kSecond = leading_bits(kPi - kFirst);
  constexpr double kThird = leading_bits(kPi - kFirst - kSecond);
  constexpr double kPieces[] = {kFirst, kSecond, kThird, kPi - kFirst - kSecond - kThird};
  Bundle<1> r = x;
  FERRULE_UNROLLED(i, 4) r[0] = hn::NegMulAdd(zero_at, splat(static_cast<float>(kPieces[i])), r[0]);

  const Bundle<1> sine =
      r * polynomial(r * r, 1.0F, -0.166666582F, 0.00833303481F, -0.000198071561F, 2.600166e-06F);
  const auto odd = hn::ShiftLeft<31>(hn::BitCast(hn::RebindToUnsigned<Floats>(), rounded));
  const Vec near = hn::Xor(clamp(sine, -1.0F, 1.0F)[0], hn::BitCast(kFloats, odd));

  const auto is_far = hn::Abs(x) > splat(kLimit);
  if (HWY_LIKELY(hn::AllFalse(kFloats, is_far))) return near;
  return hn::IfThenElse(is_far, each_lane(x, kCosine ? cosf : sinf), near);
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
