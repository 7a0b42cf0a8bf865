// Python's arithmetic, as programs do it on sizes. Integers stay formulas, and floats are float64.
#include "import/aten/ops/operands.h"
#include "import/aten/ops/rounded_sizes.h"

namespace ferrule::aten {
namespace {

Number operand(Call& c, size_t position) { return c.number(c.name_at(position)); }
bool is_real(const Number& number) { return number.kind == Number::Kind::kReal; }
Value real_operand(Call& c, size_t position) {
  return operand(c, position).as_tensor(c.builder(), DType::kFloat64);
}

/// An operator of the IR, which folds integers into formulas where it can.
template <Value (*kFormula)(Value, Value)>
Item on_numbers(Call& c) {
  const Number a = operand(c, 0);
  const Number b = operand(c, 1);
  const DType dtype = is_real(a) || is_real(b) ? DType::kFloat64 : DType::kInt64;
  return Number::read(kFormula(a.as_tensor(c.builder(), dtype), b.as_tensor(c.builder(), dtype)));
}

template <BinaryKind kKind>
Item on_numbers(Call& c) {
  return on_numbers<binary_of<kKind>>(c);
}

bool are_integers(Call& c) { return !is_real(operand(c, 0)) && !is_real(operand(c, 1)); }

Size floored(Call& c) {
  c.builder().require(1 - equal(operand(c, 1).size, 0), "integer division by zero");
  return floor_div(operand(c, 0).size, operand(c, 1).size);
}

Item floordiv(Call& c) {
  return are_integers(c) ? Number::of_integer(floored(c)) : on_numbers<floored_quotient>(c);
}

Item mod(Call& c) {
  if (!are_integers(c)) return on_numbers<BinaryKind::kMod>(c);
  return Number::of_integer(operand(c, 0).size - floored(c) * operand(c, 1).size);
}

Item truediv(Call& c) { return Number::read(real_operand(c, 0) / real_operand(c, 1)); }

Item power(Call& c) {
  constexpr double kHighestFormula = 4;
  const std::optional<double> exponent = operand(c, 1).known();
  if (!are_integers(c) || (exponent && *exponent < 0))
    return Number::read(binary(BinaryKind::kPow, real_operand(c, 0), real_operand(c, 1)));
  if (exponent && *exponent <= kHighestFormula)
    return Number::of_integer(product(Shape(static_cast<size_t>(*exponent), operand(c, 0).size)));
  c.builder().require_nonnegative(operand(c, 1).size, "an integer cannot be raised to the power {}",
                                  {operand(c, 1).size});
  return on_numbers<BinaryKind::kPow>(c);
}

template <BinaryKind kKind>
Item shift(Call& c) {
  const Size count = c.size(c.name_at(1));
  c.builder().require_nonnegative(count, "cannot shift by {}", {count});
  if (!count.is_constant() || count.constant() >= 32) return on_numbers<kKind>(c);
  const Size factor = int64_t{1} << count.constant();
  const Size x = c.size(c.name_at(0));
  return Number::of_integer(kKind == BinaryKind::kShiftLeft ? x * factor : floor_div(x, factor));
}

template <BinaryKind kKind>
Item bitwise(Call& c) {
  return Number::read(promoted<kKind>(c).to_value(c.builder()));
}

Size truth(Call& c) {
  const Number x = operand(c, 0);
  return x.kind == Number::Kind::kBool ? x.size : Number::read(x.as_tensor(c.builder(), DType::kBool)).size;
}

Item sym_not(Call& c) { return Number::of_bool(1 - truth(c)); }

Item sym_ite(Call& c) {
  const Number a = operand(c, 1);
  const Number b = operand(c, 2);
  if (!is_real(a) && !is_real(b)) return Number{std::max(a.kind, b.kind), select(truth(c), a.size, b.size)};
  return Number::read(
      where(size_scalar(c.builder(), truth(c), DType::kBool), real_operand(c, 1), real_operand(c, 2)));
}

Item sym_sum(Call& c) {
  Size total;
  for (const Size& term : c.sizes("args")) total = total + term;
  return Number::of_integer(total);
}

template <UnaryKind kKind>
Item same_kind(Call& c) {
  const Number x = operand(c, 0);
  return Number::read(unary(x.as_tensor(c.builder(), is_real(x) ? DType::kFloat64 : DType::kInt64), kKind));
}

Item sym_float(Call& c) { return Number::read(real_operand(c, 0)); }
Item sym_sqrt(Call& c) { return Number::read(sqrt(real_operand(c, 0))); }

Size floor_size(Value x) { return rounded_size(x, UnaryKind::kFloor); }
Size ceil_size(Value x) { return rounded_size(x, UnaryKind::kCeil); }
Size nearest_size(Value x) { return truncated_size(unary(x, UnaryKind::kRound)); }

template <Size (*kRound)(Value)>
Item to_integer(Call& c) {
  return Number::of_integer(is_real(operand(c, 0)) ? kRound(real_operand(c, 0)) : operand(c, 0).size);
}

Item sym_size(Call& c) {
  if (c.has("dim")) return Number::of_integer(c.tensor("self").extent(c.integer("dim")));
  Items sizes;
  for (const Size& extent : c.tensor("self").shape()) sizes.emplace_back(Number::of_integer(extent));
  return sizes;
}

Item sym_numel(Call& c) { return Number::of_integer(product(c.tensor("self").shape())); }
Item item_op(Call& c) { return Number::read(c.tensor("self")); }
Item is_nonzero(Call& c) { return Number::read(cast(c.tensor("self"), DType::kBool)); }

constexpr Row kRows[] = {
    {"aten::sym_size(Tensor self)", sym_size},
    {"aten::sym_size.int(Tensor self, int dim)", sym_size},
    {"aten::sym_numel(Tensor self)", sym_numel},
    {"aten::item(Tensor self)", item_op},
    {"aten::_local_scalar_dense(Tensor self)", item_op},
    {"aten::is_nonzero(Tensor self)", is_nonzero},
    {"_operator::add(Scalar a, Scalar b)", on_numbers<BinaryKind::kAdd>},
    {"executorch_prim::add.Scalar(Scalar a, Scalar b)", on_numbers<BinaryKind::kAdd>},
    {"_operator::sub(Scalar a, Scalar b)", on_numbers<BinaryKind::kSub>},
    {"executorch_prim::sub.Scalar(Scalar a, Scalar b)", on_numbers<BinaryKind::kSub>},
    {"_operator::mul(Scalar a, Scalar b)", on_numbers<BinaryKind::kMul>},
    {"executorch_prim::mul.Scalar(Scalar a, Scalar b)", on_numbers<BinaryKind::kMul>},
    {"_operator::truediv(Scalar a, Scalar b)", truediv},
    {"executorch_prim::truediv.Scalar(Scalar a, Scalar b)", truediv},
    {"_operator::floordiv(Scalar a, Scalar b)", floordiv},
    {"executorch_prim::floordiv.Scalar(Scalar a, Scalar b)", floordiv},
    {"executorch_prim::floordiv.int(SymInt a, SymInt b)", floordiv},
    {"_operator::mod(Scalar a, Scalar b)", mod},
    {"executorch_prim::mod.Scalar(SymInt a, SymInt b)", mod},
    {"executorch_prim::mod.int(SymInt a, SymInt b)", mod},
    {"_operator::pow(Scalar a, Scalar b)", power},
    {"_operator::neg(Scalar a)", same_kind<UnaryKind::kNeg>},
    {"executorch_prim::neg.Scalar(Scalar a)", same_kind<UnaryKind::kNeg>},
    {"_operator::pos(Scalar a)", same_kind<UnaryKind::kIdentity>},
    {"_operator::abs(Scalar a)", same_kind<UnaryKind::kAbs>},
    {"_operator::lshift(Scalar a, Scalar b)", shift<BinaryKind::kShiftLeft>},
    {"_operator::rshift(Scalar a, Scalar b)", shift<BinaryKind::kShiftRight>},
    {"_operator::and_(Scalar a, Scalar b)", bitwise<BinaryKind::kAnd>},
    {"_operator::or_(Scalar a, Scalar b)", bitwise<BinaryKind::kOr>},
    {"_operator::xor(Scalar a, Scalar b)", bitwise<BinaryKind::kXor>},
    {"_operator::not_(Scalar a)", sym_not},
    {"torch::sym_not(Scalar a)", sym_not},
    {"executorch_prim::sym_not.Scalar(Scalar a)", sym_not},
    {"_operator::eq(Scalar a, Scalar b)", on_numbers<eq>},
    {"executorch_prim::eq.Scalar(Scalar a, Scalar b)", on_numbers<eq>},
    {"_operator::ne(Scalar a, Scalar b)", on_numbers<ne>},
    {"_operator::lt(Scalar a, Scalar b)", on_numbers<lt>},
    {"executorch_prim::lt.Scalar(Scalar a, Scalar b)", on_numbers<lt>},
    {"_operator::le(Scalar a, Scalar b)", on_numbers<le>},
    {"executorch_prim::le.Scalar(Scalar a, Scalar b)", on_numbers<le>},
    {"_operator::gt(Scalar a, Scalar b)", on_numbers<gt>},
    {"executorch_prim::gt.Scalar(Scalar a, Scalar b)", on_numbers<gt>},
    {"_operator::ge(Scalar a, Scalar b)", on_numbers<ge>},
    {"executorch_prim::ge.Scalar(Scalar a, Scalar b)", on_numbers<ge>},
    {"torch::sym_max(Scalar a, Scalar b)", on_numbers<BinaryKind::kMax>},
    {"executorch_prim::sym_max.Scalar(Scalar a, Scalar b)", on_numbers<BinaryKind::kMax>},
    {"torch::sym_min(Scalar a, Scalar b)", on_numbers<BinaryKind::kMin>},
    {"executorch_prim::sym_min.Scalar(Scalar a, Scalar b)", on_numbers<BinaryKind::kMin>},
    {"torch::sym_ite(Scalar b, Scalar t, Scalar f)", sym_ite},
    {"executorch_prim::sym_ite.Scalar(Scalar b, Scalar t, Scalar f)", sym_ite},
    {"torch::sym_sum(SymInt[] args)", sym_sum},
    {"torch::sym_float(Scalar a)", sym_float},
    {"executorch_prim::sym_float.Scalar(Scalar a)", sym_float},
    {"torch::sym_sqrt(Scalar a)", sym_sqrt},
    {"torch::_sym_sqrt(Scalar a)", sym_sqrt},
    {"torch::sym_int(Scalar a)", to_integer<truncated_size>},
    {"executorch_prim::sym_int.Scalar(Scalar a)", to_integer<truncated_size>},
    {"executorch_prim::trunc.Scalar(Scalar a)", to_integer<truncated_size>},
    {"math::trunc(Scalar x)", to_integer<truncated_size>},
    {"math::floor(Scalar x)", to_integer<floor_size>},
    {"math::ceil(Scalar x)", to_integer<ceil_size>},
    {"executorch_prim::ceil.Scalar(Scalar a)", to_integer<ceil_size>},
    {"builtins::round(Scalar number)", to_integer<nearest_size>},
    {"executorch_prim::round.Scalar(Scalar a)", to_integer<nearest_size>},
};

}  // namespace

extern constexpr Family kNumberFamily{"Sizes and numbers", kRows};

}  // namespace ferrule::aten
