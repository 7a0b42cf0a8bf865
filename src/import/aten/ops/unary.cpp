#include <cmath>
#include <numbers>

#include "import/aten/ops/operands.h"

namespace ferrule::aten {
namespace {

using std::numbers::pi;

template <UnaryKind kKind>
Item same_type(Call& c) {
  return unary(c.tensor("self"), kKind);
}

template <UnaryKind kKind>
Item to_whole(Call& c) {
  const Value x = c.tensor("self");
  return is_float(x.dtype()) ? unary(x, kKind) : x;
}

Item trunc_op(Call& c) {
  const Value x = c.tensor("self");
  return is_float(x.dtype()) ? truncated(x) : x;
}

Item round_to_decimals(Call& c) {
  const Value x = c.tensor("self");
  const double decimals = c.real("decimals");
  if (decimals == 0) return to_whole<UnaryKind::kRound>(c);
  require_float(x);
  const double scale = std::pow(10, std::abs(decimals));
  const Value whole = unary(decimals > 0 ? widened(x) * scale : widened(x) / scale, UnaryKind::kRound);
  return cast(decimals > 0 ? whole / scale : whole * scale, x.dtype());
}

Item sign(Call& c) {
  const Value x = c.tensor("self");
  if (x.dtype() == DType::kBool) return x;
  const Value signs = unary(x, UnaryKind::kSign);
  return is_float(x.dtype()) ? where(is_nan(x), 0, signs) : signs;
}

Item square(Call& c) {
  Value x = c.tensor("self");
  if (x.dtype() == DType::kBool) x = cast(x, DType::kInt64);
  return x * x;
}

Item nan_to_num(Call& c) {
  const Value x = c.tensor("self");
  const double most = largest_finite(x.dtype());
  const double nan = c.real("nan", 0);
  const double high = c.real("posinf", most);
  const double low = c.real("neginf", -most);
  if (!is_float(x.dtype())) return x;
  return where(is_nan(x), nan, where(equals(x, kInfinite), high, where(equals(x, -kInfinite), low, x)));
}

Value frac(Value x) { return x - truncated(x); }
Value rsqrt(Value x) { return unary(sqrt(x), UnaryKind::kReciprocal); }
Value exp2_of(Value x) { return binary(BinaryKind::kPow, 2, x); }
Value deg2rad(Value x) { return x * (pi / 180); }
Value rad2deg(Value x) { return x * (180 / pi); }
Value sinc(Value x) { return where(equals(x, 0), 1, unary(pi * x, UnaryKind::kSin) / (pi * x)); }

// The logarithm of a power of the base must be whole, since callers round it down or up to count digits.
template <int kBase>
Value log_to_base(Value x) {
  const Value y = log(x) / std::log(kBase);
  const Value whole = unary(y, UnaryKind::kRound);
  const Value power = binary(BinaryKind::kPow, kBase, cast(whole, DType::kFloat64));
  return where(equals(cast(power, x.dtype()), x), whole, y);
}

Value logit(Call& c, Value x) {
  if (const double eps = c.real("eps", -1); eps >= 0) x = where(x < eps, eps, minimum(x, 1 - eps));
  return log(x / (1 - x));
}

constexpr Row kRows[] = {
    {"aten::abs(Tensor self)", same_type<UnaryKind::kAbs>},
    {"aten::absolute(Tensor self)", same_type<UnaryKind::kAbs>},
    {"aten::neg(Tensor self)", same_type<UnaryKind::kNeg>},
    {"aten::negative(Tensor self)", same_type<UnaryKind::kNeg>},
    {"aten::sign(Tensor self)", sign},
    {"aten::sgn(Tensor self)", sign},
    {"aten::square(Tensor self)", square},
    {"aten::floor(Tensor self)", to_whole<UnaryKind::kFloor>},
    {"aten::ceil(Tensor self)", to_whole<UnaryKind::kCeil>},
    {"aten::round(Tensor self)", to_whole<UnaryKind::kRound>},
    {"aten::round.decimals(Tensor self, *, int decimals)", round_to_decimals},
    {"aten::special_round(Tensor self, *, int decimals=0)", round_to_decimals},
    {"aten::trunc(Tensor self)", trunc_op},
    {"aten::fix(Tensor self)", trunc_op},
    {"aten::frac(Tensor self)", real_formula<frac>},
    {"aten::nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None)", nan_to_num},
    {"aten::sqrt(Tensor self)", real_function<UnaryKind::kSqrt>},
    {"aten::rsqrt(Tensor self)", real_formula<rsqrt>},
    {"aten::reciprocal(Tensor self)", real_function<UnaryKind::kReciprocal>},
    {"aten::exp(Tensor self)", real_function<UnaryKind::kExp>},
    {"aten::exp2(Tensor self)", real_formula<exp2_of>},
    {"aten::special_exp2(Tensor self)", real_formula<exp2_of>},
    {"aten::expm1(Tensor self)", real_formula<exp_minus_one>},
    {"aten::special_expm1(Tensor self)", real_formula<exp_minus_one>},
    {"aten::log(Tensor self)", real_function<UnaryKind::kLog>},
    {"aten::log2(Tensor self)", real_formula<log_to_base<2>>},
    {"aten::log10(Tensor self)", real_formula<log_to_base<10>>},
    {"aten::log1p(Tensor self)", real_formula<log_one_plus>},
    {"aten::special_log1p(Tensor self)", real_formula<log_one_plus>},
    {"aten::logit(Tensor self, float? eps=None)", real_formula<logit>},
    {"aten::special_logit(Tensor self, float? eps=None)", real_formula<logit>},
    {"aten::sin(Tensor self)", real_function<UnaryKind::kSin>},
    {"aten::cos(Tensor self)", real_function<UnaryKind::kCos>},
    {"aten::tan(Tensor self)", real_function<UnaryKind::kTan>},
    {"aten::asin(Tensor self)", real_function<UnaryKind::kAsin>},
    {"aten::arcsin(Tensor self)", real_function<UnaryKind::kAsin>},
    {"aten::acos(Tensor self)", real_function<UnaryKind::kAcos>},
    {"aten::arccos(Tensor self)", real_function<UnaryKind::kAcos>},
    {"aten::atan(Tensor self)", real_function<UnaryKind::kAtan>},
    {"aten::arctan(Tensor self)", real_function<UnaryKind::kAtan>},
    {"aten::sinh(Tensor self)", real_function<UnaryKind::kSinh>},
    {"aten::cosh(Tensor self)", real_function<UnaryKind::kCosh>},
    {"aten::tanh(Tensor self)", real_function<UnaryKind::kTanh>},
    {"aten::asinh(Tensor self)", real_function<UnaryKind::kAsinh>},
    {"aten::arcsinh(Tensor self)", real_function<UnaryKind::kAsinh>},
    {"aten::acosh(Tensor self)", real_function<UnaryKind::kAcosh>},
    {"aten::arccosh(Tensor self)", real_function<UnaryKind::kAcosh>},
    {"aten::atanh(Tensor self)", real_function<UnaryKind::kAtanh>},
    {"aten::arctanh(Tensor self)", real_function<UnaryKind::kAtanh>},
    {"aten::sinc(Tensor self)", real_formula<sinc>},
    {"aten::special_sinc(Tensor self)", real_formula<sinc>},
    {"aten::deg2rad(Tensor self)", real_formula<deg2rad>},
    {"aten::rad2deg(Tensor self)", real_formula<rad2deg>},
    {"aten::erf(Tensor self)", real_function<UnaryKind::kErf>},
    {"aten::special_erf(Tensor self)", real_function<UnaryKind::kErf>},
};

}  // namespace

extern constexpr Family kUnaryFamily{"Functions of one operand", kRows};

}  // namespace ferrule::aten
