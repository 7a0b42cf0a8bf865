#include "import/aten/ops/operands.h"
#include "ir/ops/reduce.h"

namespace ferrule::aten {
namespace {

Value is_inf(Value x) { return equals(abs(x), kInfinite); }
Value is_finite(Value x) { return abs(x) < kInfinite; }
Value is_positive_inf(Value x) { return equals(x, kInfinite); }
Value is_negative_inf(Value x) { return equals(x, -kInfinite); }

template <Value (*kTest)(Value)>
Item float_test(Call& c) {
  return kTest(as_floats(c));
}

Item signbit_op(Call& c) { return has_minus_sign(c.tensor("self")); }

Value are_close(Call& c) {
  const DType dtype = result_type(first_two(c));
  const Value a = converted(c.builder(), c.item("self"), dtype);
  const Value b = converted(c.builder(), c.item("other"), dtype);
  const Value wide = worked(c, b, at_least_float(dtype));
  const Value gap = abs(cast(a, wide.dtype()) - wide);
  const Value near = equals(a, b) | (is_finite(gap) & (gap <= c.real("atol") + abs(c.real("rtol") * wide)));
  return c.flag("equal_nan") ? near | (is_nan(a) & is_nan(b)) : near;
}

Number everywhere(Value holds) {
  return Number::read(reduce(ReduceKind::kMin, holds, axis_range(0, holds.rank())));
}

Item isclose(Call& c) { return are_close(c); }
Item allclose(Call& c) { return everywhere(are_close(c)); }

Item isin(Call& c) {
  c.ignore({"assume_unique"});
  const Items operands = first_two(c);
  const DType dtype = result_type(operands);
  const Value elements = converted(c.builder(), operands[0], dtype);
  const Value tests = converted(c.builder(), operands[1], dtype);
  const Value matches = equals(unsqueeze(elements, {-1}), reshape(tests, {product(tests.shape())}));
  const Value found = reduce(ReduceKind::kMax, matches, {-1}, /*keep_axes=*/false);
  return c.flag("invert") ? ~found : found;
}

Item where_op(Call& c) {
  const DType dtype = result_type({c.item("self"), c.item("other")});
  Value condition = c.tensor("condition");
  if (condition.dtype() == DType::kUInt8) condition = cast(condition, DType::kBool);
  return where(condition, converted(c.builder(), c.item("self"), dtype),
               converted(c.builder(), c.item("other"), dtype));
}

template <BinaryKind kKind>
Item logical(Call& c) {
  return binary(kKind, cast(c.tensor("self"), DType::kBool), cast(c.tensor("other"), DType::kBool));
}

Item logical_not(Call& c) { return ~cast(c.tensor("self"), DType::kBool); }
Item bitwise_not(Call& c) { return ~c.tensor("self"); }

constexpr Row kComparisonRows[] = {
    {"aten::eq.Tensor(Tensor self, Tensor other)", promoted<eq>},
    {"aten::eq.Scalar(Tensor self, Scalar other)", promoted<eq>},
    {"aten::ne.Tensor(Tensor self, Tensor other)", promoted<ne>},
    {"aten::ne.Scalar(Tensor self, Scalar other)", promoted<ne>},
    {"aten::not_equal.Tensor(Tensor self, Tensor other)", promoted<ne>},
    {"aten::not_equal.Scalar(Tensor self, Scalar other)", promoted<ne>},
    {"aten::lt.Tensor(Tensor self, Tensor other)", promoted<lt>},
    {"aten::lt.Scalar(Tensor self, Scalar other)", promoted<lt>},
    {"aten::less.Tensor(Tensor self, Tensor other)", promoted<lt>},
    {"aten::less.Scalar(Tensor self, Scalar other)", promoted<lt>},
    {"aten::le.Tensor(Tensor self, Tensor other)", promoted<le>},
    {"aten::le.Scalar(Tensor self, Scalar other)", promoted<le>},
    {"aten::less_equal.Tensor(Tensor self, Tensor other)", promoted<le>},
    {"aten::less_equal.Scalar(Tensor self, Scalar other)", promoted<le>},
    {"aten::gt.Tensor(Tensor self, Tensor other)", promoted<gt>},
    {"aten::gt.Scalar(Tensor self, Scalar other)", promoted<gt>},
    {"aten::greater.Tensor(Tensor self, Tensor other)", promoted<gt>},
    {"aten::greater.Scalar(Tensor self, Scalar other)", promoted<gt>},
    {"aten::ge.Tensor(Tensor self, Tensor other)", promoted<ge>},
    {"aten::ge.Scalar(Tensor self, Scalar other)", promoted<ge>},
    {"aten::greater_equal.Tensor(Tensor self, Tensor other)", promoted<ge>},
    {"aten::greater_equal.Scalar(Tensor self, Scalar other)", promoted<ge>},
    {"aten::isnan(Tensor self)", float_test<is_nan>},
    {"aten::isinf(Tensor self)", float_test<is_inf>},
    {"aten::isfinite(Tensor self)", float_test<is_finite>},
    {"aten::isposinf(Tensor self)", float_test<is_positive_inf>},
    {"aten::isneginf(Tensor self)", float_test<is_negative_inf>},
    {"aten::signbit(Tensor self)", signbit_op},
    {"aten::isclose(Tensor self, Tensor other, float rtol=1.0000000000000001e-05, float atol=1e-08, bool "
     "equal_nan=False)",
     isclose},
    {"aten::allclose(Tensor self, Tensor other, float rtol=1.0000000000000001e-05, float atol=1e-08, bool "
     "equal_nan=False)",
     allclose},
    {"aten::isin.Tensor_Tensor(Tensor elements, Tensor test_elements, *, bool assume_unique=False, bool "
     "invert=False)",
     isin},
    {"aten::isin.Tensor_Scalar(Tensor elements, Scalar test_element, *, bool assume_unique=False, bool "
     "invert=False)",
     isin},
    {"aten::isin.Scalar_Tensor(Scalar element, Tensor test_elements, *, bool assume_unique=False, bool "
     "invert=False)",
     isin},
    {"aten::where.self(Tensor condition, Tensor self, Tensor other)", where_op},
    {"aten::where.ScalarSelf(Tensor condition, Scalar self, Tensor other)", where_op},
    {"aten::where.ScalarOther(Tensor condition, Tensor self, Scalar other)", where_op},
    {"aten::where.Scalar(Tensor condition, Scalar self, Scalar other)", where_op},
};

constexpr Row kLogicRows[] = {
    {"aten::logical_not(Tensor self)", logical_not},
    {"aten::logical_and(Tensor self, Tensor other)", logical<BinaryKind::kAnd>},
    {"aten::logical_or(Tensor self, Tensor other)", logical<BinaryKind::kOr>},
    {"aten::logical_xor(Tensor self, Tensor other)", logical<BinaryKind::kXor>},
    {"aten::bitwise_not(Tensor self)", bitwise_not},
    {"aten::bitwise_and.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kAnd>},
    {"aten::bitwise_and.Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kAnd>},
    {"aten::bitwise_and.Scalar_Tensor(Scalar self, Tensor other)", promoted<BinaryKind::kAnd>},
    {"aten::__and__.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kAnd>},
    {"aten::__and__.Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kAnd>},
    {"aten::bitwise_or.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kOr>},
    {"aten::bitwise_or.Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kOr>},
    {"aten::bitwise_or.Scalar_Tensor(Scalar self, Tensor other)", promoted<BinaryKind::kOr>},
    {"aten::__or__.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kOr>},
    {"aten::__or__.Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kOr>},
    {"aten::bitwise_xor.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kXor>},
    {"aten::bitwise_xor.Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kXor>},
    {"aten::bitwise_xor.Scalar_Tensor(Scalar self, Tensor other)", promoted<BinaryKind::kXor>},
    {"aten::__xor__.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kXor>},
    {"aten::__xor__.Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kXor>},
    {"aten::bitwise_left_shift.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kShiftLeft>},
    {"aten::bitwise_left_shift.Tensor_Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kShiftLeft>},
    {"aten::bitwise_left_shift.Scalar_Tensor(Scalar self, Tensor other)", promoted<BinaryKind::kShiftLeft>},
    {"aten::__lshift__.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kShiftLeft>},
    {"aten::__lshift__.Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kShiftLeft>},
    {"aten::bitwise_right_shift.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kShiftRight>},
    {"aten::bitwise_right_shift.Tensor_Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kShiftRight>},
    {"aten::bitwise_right_shift.Scalar_Tensor(Scalar self, Tensor other)", promoted<BinaryKind::kShiftRight>},
    {"aten::__rshift__.Tensor(Tensor self, Tensor other)", promoted<BinaryKind::kShiftRight>},
    {"aten::__rshift__.Scalar(Tensor self, Scalar other)", promoted<BinaryKind::kShiftRight>},
};

}  // namespace

extern constexpr Family kComparisonFamily{"Comparisons", kComparisonRows};
extern constexpr Family kLogicFamily{"Logic and bits", kLogicRows};

}  // namespace ferrule::aten
