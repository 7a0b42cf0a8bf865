#include <algorithm>
#include <cmath>

#include "export/aten/table.h"
#include "ir/ops/bit_cast.h"

namespace ferrule::edge {
namespace {

constexpr std::pair<UnaryKind, std::string_view> kPlainUnaries[] = {
    {UnaryKind::kAbs, "aten::abs"},     {UnaryKind::kNeg, "aten::neg"},
    {UnaryKind::kRelu, "aten::relu"},   {UnaryKind::kFloor, "aten::floor"},
    {UnaryKind::kCeil, "aten::ceil"},   {UnaryKind::kRound, "aten::round"},
    {UnaryKind::kSqrt, "aten::sqrt"},   {UnaryKind::kReciprocal, "aten::reciprocal"},
    {UnaryKind::kExp, "aten::exp"},     {UnaryKind::kLog, "aten::log"},
    {UnaryKind::kSin, "aten::sin"},     {UnaryKind::kCos, "aten::cos"},
    {UnaryKind::kTan, "aten::tan"},     {UnaryKind::kAsin, "aten::asin"},
    {UnaryKind::kAcos, "aten::acos"},   {UnaryKind::kAtan, "aten::atan"},
    {UnaryKind::kSinh, "aten::sinh"},   {UnaryKind::kCosh, "aten::cosh"},
    {UnaryKind::kTanh, "aten::tanh"},   {UnaryKind::kAsinh, "aten::asinh"},
    {UnaryKind::kAcosh, "aten::acosh"}, {UnaryKind::kAtanh, "aten::atanh"},
    {UnaryKind::kErf, "aten::erf"},     {UnaryKind::kSigmoid, "aten::sigmoid"},
    {UnaryKind::kGelu, "aten::gelu"},
};

Values clamp(const Site& s, double least, double most) {
  const bool has_least = !std::isinf(least) || least > 0;
  const bool has_most = !std::isinf(most) || most < 0;
  if (!has_least && !has_most) return {s.input(0)};
  return s.becomes("aten::clamp", {s.input(0), has_least ? least : Given(), has_most ? most : Given()});
}

Values unary_row(const Site& s) {
  const Value x = s.input(0);
  const auto [kind, alpha, beta] = s.op<ir::Unary>().function;
  for (const auto& [plain, target] : kPlainUnaries) {
    if (plain == kind) return s.becomes(target, {x});
  }
  switch (kind) {
    case UnaryKind::kNot:
      return s.becomes(x.dtype() == DType::kBool ? "aten::logical_not" : "aten::bitwise_not", {x});
    case UnaryKind::kSign: {
      // torch gives 0 for NaN.
      const Value sign = s.call(x.type(), "aten::sign", {x});
      return {is_float(x.dtype()) ? where(is_nan(s, x), x, sign) : sign};
    }
    case UnaryKind::kSoftplus:
      return {unary(x, UnaryKind::kRelu) + s.call(x.type(), "aten::log1p", {exp(-abs(x))})};
    case UnaryKind::kClamp:
      return clamp(s, alpha, beta);
    case UnaryKind::kLeakyRelu:
      return s.becomes("aten::leaky_relu", {x, alpha});
    case UnaryKind::kElu:
      return s.becomes("aten::elu", {x, alpha});
    case UnaryKind::kHardSigmoid:
      return {unary(x * alpha + beta, UnaryKind::kClamp, 0, 1)};
    case UnaryKind::kHardSwish:
      return {x * unary(x, UnaryKind::kHardSigmoid, alpha, beta)};
    case UnaryKind::kSilu:
      return {x * unary(x, UnaryKind::kSigmoid)};
    case UnaryKind::kGeluTanh:
      return s.becomes("aten::gelu", {x}, {{"approximate", "tanh"}});
    default:
      return {x};
  }
}

/// No core operator shifts, so this multiplies or divides by a power of two, in int64.
Value shifted(const Site& s, bool to_left) {
  const int64_t most = to_left ? 63 : 62;
  const Value x = cast(s.input(0), DType::kInt64);
  const Value count = cast(s.input(1), DType::kInt64);
  Integers powers;
  for (int64_t i = 0; i <= most; ++i) powers.push_back(static_cast<int64_t>(uint64_t{1} << i));
  const Value within = minimum(maximum(count, 0), most);
  const Value power = gather(s.builder().constant(ir::Tensor::from_integers(powers, {most + 1})), within, 0);
  const Value keeps_some = equals(count, within);
  if (to_left) return where(keeps_some, x * power, 0);
  const Value quotient = s.call({DType::kInt64, s.type().shape}, "aten::div.Tensor_mode", {x, power},
                                {{"rounding_mode", "floor"}});
  return where(keeps_some, quotient, -cast(x < 0, DType::kInt64));
}

/// ExecuTorch's remainder gives an integer the dividend's sign.
Value integer_modulo(Value a, Value b) {
  const Value rest = binary(BinaryKind::kRem, a, b);
  return where(where(b<0, rest> 0, rest < 0), rest + b, rest);
}

Values power(const Site& s) {
  const Value base = s.input(0);
  const std::optional<double> exponent = uniform_value(s.input(1));
  if (is_float(base.dtype()) && exponent && base.shape() == s.type().shape)
    return s.becomes("aten::pow.Tensor_Scalar", {base, *exponent});
  return s.becomes("aten::pow.Tensor_Tensor", {base, s.input(1)});
}

/// ExecuTorch's optimised kernels fail on some broadcasts between different ranks.
Value broadcast_operand(const Site& s, size_t index) {
  const Value x = s.input(index);
  if (!s.portable_only()) return x;
  return reshape(x, join(Shape(s.type().shape.size() - x.shape().size(), 1), x.shape()));
}

Values real_quotient(const Site& s, Value a, Value b) {
  // The optimised kernel multiplies by the inverse of a single divisor, which rounding or a floor may show.
  const bool may_be_single = std::ranges::all_of(b.shape(), [](const Size& n) { return n.range().min <= 1; });
  if (s.portable_only() && may_be_single)
    return s.becomes("aten::div.Tensor_mode", {a, b}, {{"rounding_mode", {}}});
  return s.becomes("aten::div.Tensor", {a, b});
}

Values binary_row(const Site& s) {
  const Value a = broadcast_operand(s, 0);
  const Value b = broadcast_operand(s, 1);
  const bool is_bool = a.dtype() == DType::kBool;
  const auto as = [&](std::string_view target) { return s.becomes(target, {a, b}); };
  switch (s.op<ir::Binary>().kind) {
    case BinaryKind::kAdd:
      return as("aten::add.Tensor");
    case BinaryKind::kSub:
      return as("aten::sub.Tensor");
    case BinaryKind::kMul:
      return as("aten::mul.Tensor");
    case BinaryKind::kDiv:
      if (is_float(a.dtype())) return real_quotient(s, a, b);
      return s.becomes("aten::div.Tensor_mode", {a, b}, {{"rounding_mode", "trunc"}});
    case BinaryKind::kMod:
      return is_float(a.dtype()) ? as("aten::remainder.Tensor") : Values{integer_modulo(a, b)};
    case BinaryKind::kRem:
      return as("aten::fmod.Tensor");
    case BinaryKind::kPow:
      return power(s);
    case BinaryKind::kMin:
      return as(is_bool ? "aten::logical_and" : "aten::minimum");
    case BinaryKind::kMax:
      return as(is_bool ? "aten::logical_or" : "aten::maximum");
    case BinaryKind::kPRelu:
      return {where(a < 0, a * b, a)};
    case BinaryKind::kAnd:
      return as(is_bool ? "aten::logical_and" : "aten::bitwise_and.Tensor");
    case BinaryKind::kOr:
      return as(is_bool ? "aten::logical_or" : "aten::bitwise_or.Tensor");
    case BinaryKind::kXor:
      return as(is_bool ? "aten::logical_xor" : "aten::bitwise_xor.Tensor");
    default:
      return {cast(shifted(s, s.op<ir::Binary>().kind == BinaryKind::kShiftLeft), a.dtype())};
  }
}

Values compare_row(const Site& s) {
  constexpr std::string_view kTargets[] = {"aten::eq.Tensor", "aten::lt.Tensor", "aten::le.Tensor"};
  return s.becomes(kTargets[static_cast<size_t>(s.op<ir::Compare>().kind)],
                   {broadcast_operand(s, 0), broadcast_operand(s, 1)});
}

Values select_row(const Site& s) {
  return s.becomes("aten::where.self", {s.input(0), s.input(1), s.input(2)});
}

Values cast_row(const Site& s) {
  return s.becomes("aten::_to_copy", {s.input(0)}, {{"dtype", s.type().dtype}});
}

Values bit_cast_row(const Site& s) {
  const Value x = s.input(0);
  const DType dtype = s.type().dtype;
  if (!is_float(x.dtype()) && !is_float(dtype)) return {cast(x, dtype)};
  if (s.portable_only()) unsupported("ExecuTorch's portable kernels cannot read the bits of a float");
  return s.becomes("aten::view_copy.dtype", {x, dtype});
}

constexpr Row kElementwiseTable[] = {
    {"unary", unary_row},   {"binary", binary_row}, {"compare", compare_row},
    {"select", select_row}, {"cast", cast_row},     {"bit_cast", bit_cast_row},
};

}  // namespace

constexpr std::span<const Row> kElementwiseRows = kElementwiseTable;

}  // namespace ferrule::edge
