#include <bit>
#include <cmath>

#include "export/coreml/table.h"

namespace ferrule::coreml {
namespace {

constexpr std::pair<UnaryKind, std::string_view> kPlainUnaries[] = {
    {UnaryKind::kAbs, "abs"},         {UnaryKind::kFloor, "floor"},       {UnaryKind::kCeil, "ceil"},
    {UnaryKind::kSqrt, "sqrt"},       {UnaryKind::kExp, "exp"},           {UnaryKind::kSin, "sin"},
    {UnaryKind::kCos, "cos"},         {UnaryKind::kTan, "tan"},           {UnaryKind::kAsin, "asin"},
    {UnaryKind::kAcos, "acos"},       {UnaryKind::kAtan, "atan"},         {UnaryKind::kSinh, "sinh"},
    {UnaryKind::kCosh, "cosh"},       {UnaryKind::kTanh, "tanh"},         {UnaryKind::kAtanh, "atanh"},
    {UnaryKind::kErf, "erf"},         {UnaryKind::kSign, "sign"},         {UnaryKind::kSilu, "silu"},
    {UnaryKind::kSigmoid, "sigmoid"}, {UnaryKind::kSoftplus, "softplus"},
};

/// MIL does not say where its own round takes halves.
Value rounded_to_even(Value x) {
  const Value below = floor(x);
  const Value is_odd = floor(below * 0.5) * 2 < below;
  return where((x - below > 0.5) | (equals(x - below, 0.5) & is_odd), below + 1, below);
}

/// log(x + sqrt(x * x + offset)) for an x that is not negative, and whose square may overflow.
Value area_function(Value x, double offset) {
  constexpr double kLarge = 128;
  return where(x > kLarge, log(x) + log(1 + sqrt(1 + offset / x / x)), log(x + sqrt(x * x + offset)));
}

Values clamped(const Site& s, float least, float most) {
  const Value x = s.input(0);
  if (std::isfinite(least) && std::isfinite(most) && least < most)
    return becomes(s, "clip", {{"x", x}, {"alpha", least}, {"beta", most}});
  const Value raised = std::isinf(least) && least < 0 ? x : maximum(x, least);
  return {std::isinf(most) && most > 0 ? raised : minimum(raised, most)};
}

Values unary_row(const Site& s) {
  const Value x = s.input(0);
  const auto [kind, alpha, beta] = s.op<ir::Unary>().function;
  for (const auto& [plain, op] : kPlainUnaries) {
    if (plain == kind) return becomes(s, op, {{"x", x}});
  }
  switch (kind) {
    case UnaryKind::kNot:
      return x.dtype() == DType::kBool ? becomes(s, "logical_not", {{"x", x}}) : Values{-1 - x};
    case UnaryKind::kNeg:
      return {x * -1};
    case UnaryKind::kRelu:
      return is_float(x.dtype()) ? becomes(s, "relu", {{"x", x}}) : Values{maximum(x, 0)};
    case UnaryKind::kRound:
      return {rounded_to_even(x)};
    case UnaryKind::kReciprocal:
      return {1 / x};
    case UnaryKind::kLog:
      return becomes(s, "log", {{"x", x}, {"epsilon", 0.0}});
    case UnaryKind::kAsinh:
      return {unary(x, UnaryKind::kSign) * area_function(abs(x), 1)};
    case UnaryKind::kAcosh:
      return {area_function(x, -1)};
    case UnaryKind::kClamp:
      return clamped(s, alpha, beta);
    case UnaryKind::kLeakyRelu:
      return becomes(s, "leaky_relu", {{"x", x}, {"alpha", alpha}});
    case UnaryKind::kElu:
      return becomes(s, "elu", {{"x", x}, {"alpha", alpha}});
    case UnaryKind::kHardSigmoid:
      return becomes(s, "sigmoid_hard", {{"x", x}, {"alpha", alpha}, {"beta", beta}});
    case UnaryKind::kGelu:
    case UnaryKind::kGeluTanh:
      return becomes(s, "gelu",
                     {{"x", x}, {"mode", kind == UnaryKind::kGelu ? "EXACT" : "TANH_APPROXIMATION"}});
    default:
      return {};
  }
}

/// A product with a matrix of weights takes in the bias that is added to it.
Value as_dense_layer(const Site& s, Value product, Value bias) {
  if (product.node() == nullptr || mil_operator(*product.node()) != "matmul") return {};
  const Value weights = product.node()->input(1);
  if (weights.constant() == nullptr || weights.rank() != 2 || product.rank() > 3 || !is_float(bias.dtype()) ||
      bias.constant() == nullptr || bias.shape() != Shape{weights.extent(1)})
    return {};
  return call(s, s.type(), "linear",
              {{"x", product.node()->input(0)}, {"weight", transpose(weights, {1, 0})}, {"bias", bias}});
}

/// MIL has no operators on bits, so only what arithmetic can do is taken.
Values on_bits(const Site& s, BinaryKind kind) {
  const Value a = s.input(0);
  const double operand = uniform_value(s.input(1)).value_or(-1);
  const bool is_shift = kind == BinaryKind::kShiftLeft || kind == BinaryKind::kShiftRight;
  if (is_shift && operand >= 0 && operand < 31) {
    const Value power = s.builder().scalar(std::exp2(operand), a.dtype());
    const Value x = broadcast(a, s.type().shape);
    return kind == BinaryKind::kShiftLeft ? Values{x * power}
                                          : becomes(s, "floor_div", {{"x", x}, {"y", power}});
  }
  if (kind == BinaryKind::kAnd && operand >= 0 && operand < 0x1p30 &&
      std::has_single_bit(static_cast<uint32_t>(operand) + 1))
    return {binary(BinaryKind::kMod, broadcast(a, s.type().shape), operand + 1)};
  unsupported("Core ML has no operators on the bits of integers");
}

Values binary_row(const Site& s) {
  const Value a = s.input(0);
  const Value b = s.input(1);
  const BinaryKind kind = s.op<ir::Binary>().kind;
  const bool is_bool = a.dtype() == DType::kBool;
  const auto as = [&](std::string_view op) { return becomes(s, op, {{"x", a}, {"y", b}}); };
  // MIL does not say what its divisions make of signs.
  const auto of_magnitudes = [&](std::string_view op) {
    return call(s, s.type(), op, {{"x", abs(a)}, {"y", abs(b)}}) * unary(a, UnaryKind::kSign);
  };
  switch (kind) {
    case BinaryKind::kAdd:
      for (const Value layer : {as_dense_layer(s, a, b), as_dense_layer(s, b, a)}) {
        if (layer) return {layer};
      }
      return as("add");
    case BinaryKind::kSub:
      return as("sub");
    case BinaryKind::kMul:
      return as("mul");
    case BinaryKind::kDiv:
      return is_float(a.dtype()) ? as("real_div")
                                 : Values{of_magnitudes("floor_div") * unary(b, UnaryKind::kSign)};
    case BinaryKind::kRem:
      return {of_magnitudes("mod")};
    case BinaryKind::kMod: {
      const Value rest = binary(BinaryKind::kRem, a, b);
      return {where(rest * unary(b, UnaryKind::kSign) < 0, rest + b, rest)};
    }
    case BinaryKind::kPow:
      return uniform_value(b) == 2.0 && a.shape() == s.type().shape ? Values{a * a} : as("pow");
    case BinaryKind::kMin:
      return as(is_bool ? "logical_and" : "minimum");
    case BinaryKind::kMax:
      return as(is_bool ? "logical_or" : "maximum");
    case BinaryKind::kPRelu:
      return {unary(a, UnaryKind::kRelu) + minimum(a, 0) * b};
    default:
      if (!is_bool) return on_bits(s, kind);
      if (kind == BinaryKind::kXor) return as("logical_xor");
      return as(kind == BinaryKind::kAnd ? "logical_and" : "logical_or");
  }
}

Values compare_row(const Site& s) {
  constexpr std::string_view kOperators[] = {"equal", "less", "less_equal"};
  const auto number = [](Value x) { return x.dtype() == DType::kBool ? cast(x, DType::kInt32) : x; };
  return becomes(s, kOperators[static_cast<size_t>(s.op<ir::Compare>().kind)],
                 {{"x", number(s.input(0))}, {"y", number(s.input(1))}});
}

Values select_row(const Site& s) {
  // MIL takes the result's shape from the two values alone.
  const bool is_whole = s.input(1).shape() == s.type().shape || s.input(2).shape() == s.type().shape;
  const Value a = is_whole ? s.input(1) : broadcast(s.input(1), s.type().shape);
  return becomes(s, "select", {{"cond", s.input(0)}, {"a", a}, {"b", s.input(2)}});
}

Value wrapped(const Site& s, Value x, DType dtype) {
  const ir::Range range = ir::integer_range(dtype, 8 * static_cast<int>(size_of(dtype)));
  const Value period = s.builder().scalar(static_cast<double>(range.max - range.min + 1), x.dtype());
  return x - call(s, x.type(), "floor_div", {{"x", x - range.min}, {"y", period}}) * period;
}

Values cast_row(const Site& s) {
  const Value x = s.input(0);
  const DType dtype = s.type().dtype;
  if (dtype == DType::kBool)
    return becomes(s, "not_equal", {{"x", x}, {"y", s.builder().scalar(0, x.dtype())}});
  if (dtype == DType::kFloat16) return becomes(s, "cast", {{"x", x}, {"dtype", spelling_of(Element::kHalf)}});
  if (is_integer(dtype) && size_of(dtype) < sizeof(int32_t) && x.dtype() != DType::kBool)
    return {alias(s, wrapped(s, cast(x, DType::kInt32), dtype), s.type())};
  if (element_of(dtype) == element_of(x.dtype())) return {alias(s, x, s.type())};
  return becomes(s, "cast", {{"x", x}, {"dtype", spelling_of(element_of(dtype))}});
}

Values bit_cast_row(const Site& s) {
  if (is_float(s.input(0).dtype()) || is_float(s.type().dtype))
    unsupported("Core ML cannot read the bits of a float");
  return {cast(s.input(0), s.type().dtype)};
}

constexpr Row kElementwiseTable[] = {
    {"unary", unary_row},   {"binary", binary_row}, {"compare", compare_row},
    {"select", select_row}, {"cast", cast_row},     {"bit_cast", bit_cast_row},
};

}  // namespace

constexpr std::span<const Row> kElementwiseRows = kElementwiseTable;

}  // namespace ferrule::coreml
