// What the families that work element by element share.
#pragma once

#include "import/aten/operators.h"
#include "import/aten/promotion.h"
#include "import/common/functions.h"

namespace ferrule::aten {

/// The first two arguments, whatever their names.
inline Items first_two(Call& c) { return {c.item(c.name_at(0)), c.item(c.name_at(1))}; }

/// float32 in the place of a 16-bit float, in which torch computes nothing.
inline DType working_type(DType dtype) { return is_half(dtype) ? DType::kFloat32 : dtype; }

/// An operand as it is rounded to the type of the result, in that type's working_type().
inline Value worked(Call& c, const Item& operand, DType dtype) {
  return cast(converted(c.builder(), operand, dtype), working_type(dtype));
}

/// A number that sets how an operator works on `x`, in its type.
inline Value setting(Call& c, std::string_view name, Value x) {
  return converted(c.builder(), c.item(name), x.dtype());
}

// The comparisons, under the names of their operators.
inline Value eq(Value a, Value b) { return equals(a, b); }
inline Value ne(Value a, Value b) { return ~equals(a, b); }
inline Value lt(Value a, Value b) { return a < b; }
inline Value le(Value a, Value b) { return a <= b; }
inline Value gt(Value a, Value b) { return a > b; }
inline Value ge(Value a, Value b) { return a >= b; }

inline Value is_nan(Value x) { return ~equals(x, x); }
inline Value truncated(Value x) { return where(x < 0, ceil(x), floor(x)); }
/// Whether the sign bit is set, as it is in -0.
Value has_minus_sign(Value x);
/// As Python's a // b.
Value floored_quotient(Value a, Value b);
/// Either bound may be None. Where they cross, `high` wins.
Value clamped(Value x, const Item& low, const Item& high);

/// The first argument as floats, with integers as float32.
inline Value as_floats(Call& c) {
  const Value x = c.tensor(c.name_at(0));
  return cast(x, at_least_float(x.dtype()));
}

/// An operator that is one function of the IR, and gives floats.
template <UnaryKind kKind>
Item real_function(Call& c) {
  return unary(as_floats(c), kKind);
}

/// One that is a formula, whose steps are not rounded to 16 bits.
template <Value (*kFormula)(Value)>
Item real_formula(Call& c) {
  const Value x = as_floats(c);
  return cast(kFormula(widened(x)), x.dtype());
}

/// The same, with settings.
template <Value (*kFormula)(Call&, Value)>
Item real_formula(Call& c) {
  const Value x = as_floats(c);
  return cast(kFormula(c, widened(x)), x.dtype());
}

/// The same, of two operands.
template <Value (*kFormula)(Value, Value)>
Item real_formula(Call& c) {
  const Items operands = first_two(c);
  const DType dtype = at_least_float(result_type(operands));
  return cast(kFormula(worked(c, operands[0], dtype), worked(c, operands[1], dtype)), dtype);
}

/// An operator on the first two arguments, which are converted to their common type.
template <Value (*kFormula)(Value, Value)>
Item promoted(Call& c) {
  const Items operands = first_two(c);
  const DType dtype = result_type(operands);
  return kFormula(converted(c.builder(), operands[0], dtype), converted(c.builder(), operands[1], dtype));
}

template <BinaryKind kKind>
Value binary_of(Value a, Value b) {
  return binary(kKind, a, b);
}

template <BinaryKind kKind>
Item promoted(Call& c) {
  return promoted<binary_of<kKind>>(c);
}

/// For an overload in place that torch does not name after the overload that it follows.
template <Item (*kBuild)(Call&)>
Item in_place(Call& c) {
  c.write("self", kBuild(c).to_value(c.builder()));
  return c.item("self");
}

}  // namespace ferrule::aten
