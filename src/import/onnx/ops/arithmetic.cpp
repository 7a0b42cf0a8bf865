#include "import/common/functions.h"
#include "import/onnx/ops/common.h"

namespace ferrule::onnx {
namespace {

template <BinaryKind kKind>
Value variadic_op(Node& n) {
  Value result;
  for (const Value x : n.inputs()) result = result ? binary(kKind, result, x) : x;
  return result;
}

Value mean(Node& n) { return variadic_op<BinaryKind::kAdd>(n) / n.inputs().size(); }

Value mod(Node& n) {
  return binary(n.flag("fmod") ? BinaryKind::kRem : BinaryKind::kMod, n.input(0), n.input(1));
}

/// The type in which a base meets an exponent of another type.
DType power_type(DType base, DType exponent) {
  if (base == exponent) return base;
  if (is_integer(base)) return is_integer(exponent) ? DType::kInt64 : DType::kFloat64;
  return base == DType::kFloat64 || exponent == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

Value pow(Node& n) {
  const Value base = n.input(0);
  const Value exponent = n.input(1);
  const DType dtype = power_type(base.dtype(), exponent.dtype());
  return cast(binary(BinaryKind::kPow, cast(base, dtype), cast(exponent, dtype)), base.dtype());
}

Value erf(Node& n) {
  const Value x = n.input(0);
  return cast(unary(is_integer(x.dtype()) ? widened(x) : x, UnaryKind::kErf), x.dtype());
}

Value log1p(Node& n) { return cast(log_one_plus(widened(n.input(0))), n.input(0).dtype()); }
Value expm1(Node& n) { return cast(exp_minus_one(widened(n.input(0))), n.input(0).dtype()); }

constexpr Operator kArithmeticRows[] = {
    {"Abs", 6, unary_op<UnaryKind::kAbs>},
    {"Acos", 7, unary_op<UnaryKind::kAcos>},
    {"Acosh", 9, unary_op<UnaryKind::kAcosh>},
    {"Add", 7, binary_op<BinaryKind::kAdd>},
    {"Asin", 7, unary_op<UnaryKind::kAsin>},
    {"Asinh", 9, unary_op<UnaryKind::kAsinh>},
    {"Atan", 7, unary_op<UnaryKind::kAtan>},
    {"Atanh", 9, unary_op<UnaryKind::kAtanh>},
    {"Ceil", 6, unary_op<UnaryKind::kCeil>},
    {"Cos", 7, unary_op<UnaryKind::kCos>},
    {"Cosh", 9, unary_op<UnaryKind::kCosh>},
    {"Div", 7, binary_op<BinaryKind::kDiv>},
    {"Erf", 9, erf},
    {"Exp", 6, unary_op<UnaryKind::kExp>},
    {"Expm1", 29, expm1},
    {"Floor", 6, unary_op<UnaryKind::kFloor>},
    {"Log", 6, unary_op<UnaryKind::kLog>},
    {"Log1p", 29, log1p},
    {"Max", 6, variadic_op<BinaryKind::kMax>},
    {"Mean", 6, mean},
    {"Min", 6, variadic_op<BinaryKind::kMin>},
    {"Mod", 10, mod},
    {"Mul", 7, binary_op<BinaryKind::kMul>},
    {"Neg", 6, unary_op<UnaryKind::kNeg>},
    {"Pow", 7, pow},
    {"Reciprocal", 6, unary_op<UnaryKind::kReciprocal>},
    {"Round", 11, unary_op<UnaryKind::kRound>},
    {"Sign", 9, unary_op<UnaryKind::kSign>},
    {"Sin", 7, unary_op<UnaryKind::kSin>},
    {"Sinh", 9, unary_op<UnaryKind::kSinh>},
    {"Sqrt", 6, unary_op<UnaryKind::kSqrt>},
    {"Sub", 7, binary_op<BinaryKind::kSub>},
    {"Sum", 6, variadic_op<BinaryKind::kAdd>},
    {"Tan", 7, unary_op<UnaryKind::kTan>},
};

}  // namespace

extern constexpr Family kArithmeticFamily{"Arithmetic", kArithmeticRows};

}  // namespace ferrule::onnx
