#include "import/aten/ops/operands.h"

#include "ir/ops/bit_cast.h"

namespace ferrule::aten {

Value has_minus_sign(Value x) {
  if (!is_float(x.dtype())) return x < 0;
  return reinterpret(widened(x), x.dtype() == DType::kFloat64 ? DType::kInt64 : DType::kInt32) < 0;
}

// Not floor(a / b), whose quotient may round up to a whole number: 1 // 0.1 is 9.
Value floored_quotient(Value a, Value b) {
  const Value rest = binary(BinaryKind::kRem, a, b);
  const Value is_rounded_up = cast(~equals(rest, binary(BinaryKind::kMod, a, b)), a.dtype());
  if (!is_float(a.dtype())) return a / b - is_rounded_up;
  return where(equals(b, 0), a / b, unary((a - rest) / b - is_rounded_up, UnaryKind::kRound));
}

Value clamped(Value x, const Item& low, const Item& high) {
  if (low.is_none() && high.is_none()) fail("at least one of min and max must be given");
  const Value least = low.is_none() ? Value() : converted(x.builder(), low, x.dtype());
  const Value most = high.is_none() ? Value() : converted(x.builder(), high, x.dtype());
  if (working_type(x.dtype()) == DType::kFloat32 && least && most && least.rank() + most.rank() == 0) {
    const std::optional<double> alpha = uniform_value(least);
    const std::optional<double> beta = uniform_value(most);
    if (alpha && beta && *alpha <= *beta)
      return unary(x, UnaryKind::kClamp, static_cast<float>(*alpha), static_cast<float>(*beta));
  }
  if (least) x = maximum(x, least);
  return most ? minimum(x, most) : x;
}

}  // namespace ferrule::aten
