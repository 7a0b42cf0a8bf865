// Arithmetic on tensors of sizes, done on their formulas.
#include <algorithm>
#include <cstdint>

#include "ir/fold.h"
#include "ir/ops.h"

namespace ferrule::ir {
namespace {

using Result = std::optional<Size>;

/// Formulas do not wrap, so they stand only for types that hold any real size.
bool holds_sizes(DType dtype) {
  return dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kBool;
}

Size is_less(const Builder& builder, const Size& a, const Size& b) {
  if (builder.min(a, b) == b) return 0;
  return is_moderate(a) && builder.min(a + 1, b) == a + 1 ? 1 : less(a, b);
}

Result apply(const Builder& builder, UnaryKind kind, DType dtype, const Size& x) {
  switch (kind) {
    case UnaryKind::kNeg:
      return -x;
    case UnaryKind::kAbs:
      return builder.max(x, -x);
    case UnaryKind::kRelu:
      return builder.max(x, 0);
    case UnaryKind::kNot:
      return (dtype == DType::kBool ? 1 : -1) - x;
    default:
      return std::nullopt;
  }
}

Result divide(Builder& builder, BinaryKind kind, const Size& a, const Size& b) {
  if (!builder.is_nonnegative(b)) return std::nullopt;
  builder.require(1 - equal(b, 0), "integer division by zero");
  const Size floored = floor_div(a, b);
  if (kind == BinaryKind::kMod) return a - floored * b;
  const Size truncated = select(is_less(builder, a, 0), -floor_div(-a, b), floored);
  return kind == BinaryKind::kDiv ? truncated : a - truncated * b;
}

Result apply(Builder& builder, BinaryKind kind, DType dtype, const Size& a, const Size& b) {
  if (kind == BinaryKind::kMin || (kind == BinaryKind::kAnd && dtype == DType::kBool))
    return builder.min(a, b);
  if (kind == BinaryKind::kMax || (kind == BinaryKind::kOr && dtype == DType::kBool))
    return builder.max(a, b);
  if (kind == BinaryKind::kXor && dtype == DType::kBool) return 1 - equal(a, b);
  // Near the ends of its type the operator may wrap, which only its kernel does.
  if (!is_moderate(a) || !is_moderate(b)) return std::nullopt;
  switch (kind) {
    case BinaryKind::kAdd:
      return a + b;
    case BinaryKind::kSub:
      return a - b;
    case BinaryKind::kMul:
      return a * b;
    case BinaryKind::kDiv:
    case BinaryKind::kMod:
    case BinaryKind::kRem:
      return divide(builder, kind, a, b);
    default:
      return std::nullopt;
  }
}

Size apply(const Builder& builder, CompareKind kind, const Size& a, const Size& b) {
  if (kind == CompareKind::kLess) return is_less(builder, a, b);
  if (kind == CompareKind::kLessEqual) return 1 - is_less(builder, b, a);
  return is_less(builder, a, b) == 1 || is_less(builder, b, a) == 1 ? 0 : equal(a, b);
}

Result apply(Builder& builder, const Op& op, DType dtype, const Shape& x) {
  if (const auto* unary = dynamic_cast<const Unary*>(&op))
    return apply(builder, unary->function.kind, dtype, x[0]);
  if (const auto* binary = dynamic_cast<const Binary*>(&op))
    return apply(builder, binary->kind, dtype, x[0], x[1]);
  if (const auto* compare = dynamic_cast<const Compare*>(&op))
    return apply(builder, compare->kind, x[0], x[1]);
  if (dynamic_cast<const Select*>(&op) != nullptr) return select(x[0], x[1], x[2]);
  if (dynamic_cast<const Cast*>(&op) == nullptr) return std::nullopt;
  if (dtype == DType::kBool) return 1 - apply(builder, CompareKind::kEqual, x[0], 0);
  return dtype == DType::kInt32 && x[0].is_constant() ? Size(static_cast<int32_t>(x[0].constant())) : x[0];
}

std::optional<Shape> reduce_all(Builder& builder, ReduceKind kind, Value x) {
  constexpr BinaryKind kNone = BinaryKind::kCount;
  constexpr BinaryKind kSteps[] = {BinaryKind::kAdd, kNone, BinaryKind::kMul, BinaryKind::kMax,
                                   BinaryKind::kMin};
  const std::optional<Shape> elements = known_sizes(x);
  Result total = elements->front();
  for (size_t i = 1; total && i < elements->size(); ++i) {
    total = apply(builder, kSteps[static_cast<size_t>(kind)], x.dtype(), *total, (*elements)[i]);
  }
  return total ? std::optional(Shape{*total}) : std::nullopt;
}

std::optional<Shape> compute(Builder& builder, const Op& op, const Values& inputs, const Type& type) {
  const auto is_usable = [](Value input) {
    return input && holds_sizes(input.dtype()) && known_sizes(input);
  };
  if (!holds_sizes(type.dtype) || !std::ranges::all_of(inputs, is_usable)) return std::nullopt;
  const auto count = static_cast<size_t>(product(type.shape).constant());
  if (const auto* reduce = dynamic_cast<const Reduce*>(&op); reduce != nullptr && count == 1) {
    return reduce_all(builder, reduce->kind, inputs[0]);
  }
  if (dynamic_cast<const Elementwise*>(&op) == nullptr) return std::nullopt;

  std::vector<Shape> operands(count);
  for (const Value input : inputs) {
    const Shape elements = *known_sizes(broadcast(input, type.shape));
    for (size_t i = 0; i < count; ++i) operands[i].push_back(elements[i]);
  }
  Shape results;
  for (const Shape& operand : operands) {
    const Result result = apply(builder, op, type.dtype, operand);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

Size fits_int32(const Size& size) { return min(less_equal(INT32_MIN, size), less_equal(size, INT32_MAX)); }

}  // namespace

std::optional<Shape> compute_on_sizes(Builder& builder, const Op& op, const Values& inputs,
                                      const Type& type) {
  std::optional<Shape> results = compute(builder, op, inputs, type);
  if (!results || type.dtype != DType::kInt32) return results;
  // What may well wrap is left to the kernel. The rest stays a formula, and is refused where it does wrap.
  if (std::ranges::any_of(*results, [](const Size& size) { return fits_int32(size.typical()) == 0; }))
    return std::nullopt;
  for (const Size& size : *results) builder.require(fits_int32(size), "the size {} overflows int32", {size});
  return results;
}

}  // namespace ferrule::ir
