#include <cmath>
#include <numbers>

#include "import/aten/ops/operands.h"

namespace ferrule::aten {
namespace {

using std::numbers::pi;

/// For formulas that cancel, and so would leave float32 few digits.
template <Value (*kFormula)(Value)>
Item in_float64(Call& c) {
  const Value x = as_floats(c);
  return cast(kFormula(cast(x, DType::kFloat64)), x.dtype());
}

Value with_sign_of(Value magnitude, Value sign) {
  return where(has_minus_sign(sign), -abs(magnitude), abs(magnitude));
}

Value atan2_of(Value y, Value x) {
  // Two zeros, or two infinities, have no quotient.
  const Value slope = where(equals(abs(y), abs(x)), cast(~equals(y, 0), y.dtype()), abs(y / x));
  const Value acute = unary(slope, UnaryKind::kAtan);
  return with_sign_of(where(has_minus_sign(x), pi - acute, acute), y);
}

// No square is formed, which could overflow.
Value hypot_of(Value a, Value b) {
  const Value longer = maximum(abs(a), abs(b));
  const Value ratio = where(equals(longer, 0), 0, minimum(abs(a), abs(b)) / longer);
  return where(equals(abs(a), kInfinite) | equals(abs(b), kInfinite), kInfinite,
               longer * sqrt(1 + ratio * ratio));
}

Value log_add_exp2(Value a, Value b) {
  return log_add_exp(a * std::numbers::ln2, b * std::numbers::ln2) * std::numbers::log2e;
}

Value ldexp_of(Value x, Value exponent) { return x * binary(BinaryKind::kPow, 2, exponent); }
Value xlogy(Value x, Value y) { return where(equals(x, 0) & ~is_nan(y), 0, x * log(y)); }
Value xlog1py(Value x, Value y) { return where(equals(x, 0) & ~is_nan(y), 0, x * log_one_plus(y)); }
Value entr(Value x) { return where(x < 0, -kInfinite, -xlogy(x, x)); }
Value heaviside(Value x, Value at_zero) { return where(equals(x, 0), at_zero, cast(x > 0, x.dtype())); }

// In the tail, 1 - erf(x) has no digits left. Laplace's continued fraction converges there.
Value erfc_of(Value x) {
  constexpr int kTerms = 16;
  Value fraction = x;
  for (int k = kTerms; k > 0; --k) fraction = x + (k / 2.0) / fraction;
  return where(x > 3.5, exp(-x * x) * std::numbers::inv_sqrtpi / fraction, 1 - unary(x, UnaryKind::kErf));
}

Value ndtr(Value x) { return erfc_of(x / -std::numbers::sqrt2) / 2; }

// Winitzki's estimate, which is good to three digits, and then steps of Halley's method.
Value erfinv_of(Value y) {
  constexpr double kShape = 0.147;
  const Value gap = log_one_plus(-y * y);
  const Value middle = 2 / (pi * kShape) + gap / 2;
  Value x = sqrt(maximum(sqrt(middle * middle - gap / kShape) - middle, 0));
  for (int step = 0; step < 3; ++step) {
    const Value miss = (unary(x, UnaryKind::kErf) - abs(y)) * exp(x * x) / (2 * std::numbers::inv_sqrtpi);
    x = x - miss / (1 + x * miss);
  }
  return with_sign_of(where(equals(abs(y), 1), kInfinite, x), y);
}

// The two functions below reflect x into z >= 1/2, and step z up to where Stirling's series converges.
constexpr int kStirlingShift = 10;

Value lgamma_of(Value x) {
  const Value z = where(x < 0.5, 1 - x, x);
  const Value w = z + kStirlingShift;
  const Value r = 1 / (w * w);
  Value y = (w - 0.5) * log(w) - w + std::log(2 * pi) / 2 +
            (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r * (1.0 / 1680 - r / 1188)))) / w;
  for (int k = 0; k < kStirlingShift; ++k) y = y - log(z + k);
  const Value sine = abs(unary(pi * (x - unary(x, UnaryKind::kRound)), UnaryKind::kSin));
  return where(equals(abs(x), kInfinite), kInfinite, where(x < 0.5, log(pi / sine) - y, y));
}

Value digamma_of(Value x) {
  const Value z = where(x < 0.5, 1 - x, x);
  const Value w = z + kStirlingShift;
  const Value r = 1 / (w * w);
  Value y = log(w) - 0.5 / w - r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * (1.0 / 240 - r / 132))));
  for (int k = 0; k < kStirlingShift; ++k) y = y - 1 / (z + k);
  const Value part = x - unary(x, UnaryKind::kRound);
  const Value pole = where(equals(x, 0), -1 / x, std::numeric_limits<double>::quiet_NaN());
  return where(x < 0.5, where(equals(part, 0), pole, y - pi / unary(pi * part, UnaryKind::kTan)), y);
}

constexpr Row kRows[] = {
    {"aten::atan2(Tensor self, Tensor other)", real_formula<atan2_of>},
    {"aten::arctan2(Tensor self, Tensor other)", real_formula<atan2_of>},
    {"aten::hypot(Tensor self, Tensor other)", real_formula<hypot_of>},
    {"aten::copysign.Tensor(Tensor self, Tensor other)", real_formula<with_sign_of>},
    {"aten::copysign.Scalar(Tensor self, Scalar other)", real_formula<with_sign_of>},
    {"aten::logaddexp(Tensor self, Tensor other)", real_formula<log_add_exp>},
    {"aten::logaddexp2(Tensor self, Tensor other)", real_formula<log_add_exp2>},
    {"aten::ldexp.Tensor(Tensor self, Tensor other)", real_formula<ldexp_of>},
    {"aten::ldexp_(Tensor(a!) self, Tensor other)", in_place<real_formula<ldexp_of>>},
    {"aten::xlogy.Tensor(Tensor self, Tensor other)", real_formula<xlogy>},
    {"aten::xlogy.Scalar_Self(Scalar self, Tensor other)", real_formula<xlogy>},
    {"aten::xlogy.Scalar_Other(Tensor self, Scalar other)", real_formula<xlogy>},
    {"aten::special_xlogy(Tensor self, Tensor other)", real_formula<xlogy>},
    {"aten::special_xlogy.self_scalar(Scalar self, Tensor other)", real_formula<xlogy>},
    {"aten::special_xlogy.other_scalar(Tensor self, Scalar other)", real_formula<xlogy>},
    {"aten::special_xlog1py(Tensor self, Tensor other)", real_formula<xlog1py>},
    {"aten::special_xlog1py.self_scalar(Scalar self, Tensor other)", real_formula<xlog1py>},
    {"aten::special_xlog1py.other_scalar(Tensor self, Scalar other)", real_formula<xlog1py>},
    {"aten::special_entr(Tensor self)", real_formula<entr>},
    {"aten::heaviside(Tensor self, Tensor values)", promoted<heaviside>},
    {"aten::erfc(Tensor self)", in_float64<erfc_of>},
    {"aten::special_erfc(Tensor self)", in_float64<erfc_of>},
    {"aten::special_ndtr(Tensor self)", in_float64<ndtr>},
    {"aten::erfinv(Tensor self)", in_float64<erfinv_of>},
    {"aten::special_erfinv(Tensor self)", in_float64<erfinv_of>},
    {"aten::lgamma(Tensor self)", in_float64<lgamma_of>},
    {"aten::special_gammaln(Tensor self)", in_float64<lgamma_of>},
    {"aten::digamma(Tensor self)", in_float64<digamma_of>},
    {"aten::special_digamma(Tensor self)", in_float64<digamma_of>},
    {"aten::special_psi(Tensor self)", in_float64<digamma_of>},
};

}  // namespace

extern constexpr Family kSpecialFamily{"Special functions", kRows};

}  // namespace ferrule::aten
