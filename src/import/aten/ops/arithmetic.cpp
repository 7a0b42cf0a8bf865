#include "import/aten/ops/operands.h"

namespace ferrule::aten {
namespace {

/// The operands in one type. A number, or a tensor of rank 0, is not rounded to the 16 bits of the result: a
/// factor of 1e5 would overflow.
Values unrounded(Call& c, const Items& operands, DType dtype) {
  Values values;
  bool is_mixed = false;
  for (const Item& operand : operands) {
    const auto* tensor = operand.as<Tensor>();
    const bool is_weak = tensor == nullptr || (tensor->read().rank() == 0 && tensor->read().dtype() != dtype);
    values.push_back(converted(c.builder(), operand, is_weak ? working_type(dtype) : dtype));
    is_mixed = is_mixed || is_weak;
  }
  for (Value& value : values) value = is_mixed ? cast(value, working_type(dtype)) : value;
  return values;
}

Value times(Value a, Value b) { return a.dtype() == DType::kBool ? a & b : a * b; }

/// a + alpha * b, or the difference.
Value combined(Call& c, BinaryKind kind, Items operands) {
  const DType dtype = result_type(operands);
  const Number alpha = c.number("alpha");
  if (alpha.kind == Number::Kind::kReal && !is_float(dtype))
    fail("alpha cannot be a float, since the operands are {}", name_of(dtype));
  if (alpha.known() != 1.0) operands.emplace_back(alpha);
  const Values x = unrounded(c, operands, dtype);
  if (dtype == DType::kBool && kind == BinaryKind::kAdd) kind = BinaryKind::kOr;
  return cast(binary(kind, x[0], x.size() > 2 ? times(x[1], x[2]) : x[1]), dtype);
}

Item add(Call& c) { return combined(c, BinaryKind::kAdd, first_two(c)); }
Item sub(Call& c) { return combined(c, BinaryKind::kSub, first_two(c)); }
Item rsub(Call& c) { return combined(c, BinaryKind::kSub, {c.item("other"), c.item("self")}); }

Item mul(Call& c) {
  const DType dtype = result_type(first_two(c));
  const Values x = unrounded(c, first_two(c), dtype);
  return cast(times(x[0], x[1]), dtype);
}

Item true_divide(Call& c) {
  const DType dtype = at_least_float(result_type(first_two(c)));
  const Values x = unrounded(c, first_two(c), dtype);
  return cast(x[0] / x[1], dtype);
}

Item floor_divide(Call& c) {
  const DType dtype = result_type(first_two(c));
  const Values x = unrounded(c, first_two(c), dtype);
  return cast(floored_quotient(cast(x[0], working_type(dtype)), cast(x[1], working_type(dtype))), dtype);
}

Item div_with_mode(Call& c) {
  if (!c.has("rounding_mode")) return true_divide(c);
  const std::string mode = c.text("rounding_mode");
  if (mode == "floor") return floor_divide(c);
  if (mode != "trunc") fail("rounding_mode must be \"trunc\", \"floor\" or None, not {}", in_quotes(mode));
  const DType dtype = result_type(first_two(c));
  const Values x = unrounded(c, first_two(c), dtype);
  return is_float(dtype) ? cast(truncated(x[0] / x[1]), dtype) : x[0] / x[1];
}

Value raised_to_constant(Value x, double exponent) {
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return unary(sqrt(x), UnaryKind::kReciprocal);
  if (exponent == -1) return unary(x, UnaryKind::kReciprocal);
  if (exponent == -2) return unary(x * x, UnaryKind::kReciprocal);
  return binary(BinaryKind::kPow, x, exponent);
}

Value power(Call& c, DType dtype) {
  const Items operands = first_two(c);
  const Value base = worked(c, operands[0], dtype);
  const auto* number = operands[1].as<Number>();
  const std::optional<double> known = number != nullptr ? number->known() : std::nullopt;
  if (known && is_float(dtype)) return cast(raised_to_constant(base, *known), dtype);
  if (known && *known < 0) fail("integers cannot be raised to the negative power {}", *known);
  const Value exponent = worked(c, operands[1], dtype);
  return dtype == DType::kBool ? base | ~exponent : cast(binary(BinaryKind::kPow, base, exponent), dtype);
}

Item pow_op(Call& c) { return power(c, result_type(first_two(c))); }
Item float_power(Call& c) { return power(c, DType::kFloat64); }

Value fmax_of(Value a, Value b) { return where(is_nan(a), b, where(is_nan(b), a, maximum(a, b))); }
Value fmin_of(Value a, Value b) { return where(is_nan(a), b, where(is_nan(b), a, minimum(a, b))); }

Item clamp(Call& c) {
  const Item low = c.item("min");
  const Item high = c.item("max");
  return clamped(cast(c.tensor("self"), result_type({c.item("self"), low, high})), low, high);
}

// From the nearer end, so that weights of 0 and 1 give the ends exactly.
Item lerp(Call& c) {
  const Items operands{c.item("self"), c.item("end"), c.item("weight")};
  const DType dtype = result_type(operands);
  const Value start = worked(c, operands[0], dtype);
  const Value end = worked(c, operands[1], dtype);
  require_float(start);
  const Value weight = setting(c, "weight", start);
  const Value span = end - start;
  return cast(where(abs(weight) < 0.5, start + weight * span, end - span * (1 - weight)), dtype);
}

template <BinaryKind kKind>
Item add_scaled(Call& c) {
  const Items operands{c.item("self"), c.item("tensor1"), c.item("tensor2")};
  const DType dtype = result_type(operands);
  Value first = worked(c, operands[1], dtype);
  if (kKind == BinaryKind::kDiv) require_float(first);
  if (c.number("value").known() != 1.0) first = setting(c, "value", first) * first;
  return cast(worked(c, operands[0], dtype) + binary(kKind, first, worked(c, operands[2], dtype)), dtype);
}

constexpr Row kRows[] = {
    {"aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1)", add},
    {"aten::add.Scalar(Tensor self, Scalar other, Scalar alpha=1)", add},
    {"aten::sub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1)", sub},
    {"aten::sub.Scalar(Tensor self, Scalar other, Scalar alpha=1)", sub},
    {"aten::subtract.Tensor(Tensor self, Tensor other, *, Scalar alpha=1)", sub},
    {"aten::subtract.Scalar(Tensor self, Scalar other, Scalar alpha=1)", sub},
    {"aten::rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1)", rsub},
    {"aten::rsub.Scalar(Tensor self, Scalar other, Scalar alpha=1)", rsub},
    {"aten::mul.Tensor(Tensor self, Tensor other)", mul},
    {"aten::mul.Scalar(Tensor self, Scalar other)", mul},
    {"aten::multiply.Tensor(Tensor self, Tensor other)", mul},
    {"aten::multiply.Scalar(Tensor self, Scalar other)", mul},
    {"aten::div.Tensor(Tensor self, Tensor other)", true_divide},
    {"aten::div.Scalar(Tensor self, Scalar other)", true_divide},
    {"aten::divide.Tensor(Tensor self, Tensor other)", true_divide},
    {"aten::divide.Scalar(Tensor self, Scalar other)", true_divide},
    {"aten::true_divide.Tensor(Tensor self, Tensor other)", true_divide},
    {"aten::true_divide.Scalar(Tensor self, Scalar other)", true_divide},
    {"aten::div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode)", div_with_mode},
    {"aten::div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode)", div_with_mode},
    {"aten::divide.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode)", div_with_mode},
    {"aten::divide.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode)", div_with_mode},
    {"aten::floor_divide(Tensor self, Tensor other)", floor_divide},
    {"aten::floor_divide.Scalar(Tensor self, Scalar other)", floor_divide},
    {"aten::floor_divide_.Tensor(Tensor(a!) self, Tensor other)", in_place<floor_divide>},
    {"aten::fmod.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kRem>},
    {"aten::fmod.Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kRem>},
    {"aten::remainder.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kMod>},
    {"aten::remainder.Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kMod>},
    {"aten::remainder.Scalar_Tensor(Scalar self, Tensor other)", promoted<BinaryKind::kMod>},
    {"aten::pow.Tensor_Tensor(Tensor self, Tensor exponent)", pow_op},
    {"aten::pow.Tensor_Scalar(Tensor self, Scalar exponent)", pow_op},
    {"aten::pow.Scalar(Scalar self, Tensor exponent)", pow_op},
    {"aten::pow_.Tensor(Tensor(a!) self, Tensor exponent)", in_place<pow_op>},
    {"aten::pow_.Scalar(Tensor(a!) self, Scalar exponent)", in_place<pow_op>},
    {"aten::float_power.Tensor_Tensor(Tensor self, Tensor exponent)", float_power},
    {"aten::float_power.Tensor_Scalar(Tensor self, Scalar exponent)", float_power},
    {"aten::float_power.Scalar(Scalar self, Tensor exponent)", float_power},
    {"aten::float_power_.Tensor(Tensor(a!) self, Tensor exponent)", in_place<float_power>},
    {"aten::float_power_.Scalar(Tensor(a!) self, Scalar exponent)", in_place<float_power>},
    {"aten::maximum(Tensor self, Tensor other)", promoted<BinaryKind::kMax>},
    {"aten::max.other(Tensor self, Tensor other)", promoted<BinaryKind::kMax>},
    {"aten::minimum(Tensor self, Tensor other)", promoted<BinaryKind::kMin>},
    {"aten::min.other(Tensor self, Tensor other)", promoted<BinaryKind::kMin>},
    {"aten::fmax(Tensor self, Tensor other)", promoted<fmax_of>},
    {"aten::fmin(Tensor self, Tensor other)", promoted<fmin_of>},
    {"aten::clamp(Tensor self, Scalar? min=None, Scalar? max=None)", clamp},
    {"aten::clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None)", clamp},
    {"aten::clip(Tensor self, Scalar? min=None, Scalar? max=None)", clamp},
    {"aten::clip.Tensor(Tensor self, Tensor? min=None, Tensor? max=None)", clamp},
    {"aten::clamp_min(Tensor self, Scalar min)", clamp},
    {"aten::clamp_min.Tensor(Tensor self, Tensor min)", clamp},
    {"aten::clamp_max(Tensor self, Scalar max)", clamp},
    {"aten::clamp_max.Tensor(Tensor self, Tensor max)", clamp},
    {"aten::lerp.Tensor(Tensor self, Tensor end, Tensor weight)", lerp},
    {"aten::lerp.Scalar(Tensor self, Tensor end, Scalar weight)", lerp},
    {"aten::addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1)",
     add_scaled<BinaryKind::kMul>},
    {"aten::addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1)",
     add_scaled<BinaryKind::kDiv>},
};

}  // namespace

extern constexpr Family kArithmeticFamily{"Arithmetic", kRows};

}  // namespace ferrule::aten
