#include "batching/filler.h"

#include <algorithm>
#include <cmath>

#include "ir/ops.h"

namespace ferrule::batching {

using namespace ir;

namespace {

/// Exports lower by 10,000 or more, which some then divide by the root of a head's width.
constexpr double kHiding = -1000;
/// A maximum is taken of any values, and not only of scores. This admits the lowest float16.
constexpr double kBelowAnyValue = -60000;

Filler lowered(double number) {
  return number <= kHiding ? Filler{Filler::Kind::kLowered, number} : Filler();
}

Filler computed(const Node& node, const std::vector<Filler>& operands, const Evaluator& evaluator) {
  Graph scratch;
  Builder builder(scratch, evaluator);
  Values scalars;
  for (size_t i = 0; i < operands.size(); ++i)
    scalars.push_back(builder.scalar(operands[i].number, node.inputs[i].dtype()));
  try {
    const std::optional<double> result = uniform_value(builder.add(node.op, scalars)[0]);
    return result ? Filler::exactly(*result) : Filler();
  } catch (const Error&) {
    // Such as a division by zero, which the model itself would meet only in the padding.
    return {};
  }
}

/// Where `a` alone settles the result.
Filler dominated(BinaryKind kind, DType dtype, const Filler& a, const Filler& b) {
  if ((kind == BinaryKind::kMul || kind == BinaryKind::kAnd) && a.is(0)) return a;
  if (kind == BinaryKind::kOr && dtype == DType::kBool && a.is(1)) return a;
  if (!a.hides() || !is_float(dtype)) return {};
  if (kind == BinaryKind::kAdd) return lowered(a.number + b.number);
  if (kind == BinaryKind::kMin) return lowered(a.number);
  if (kind == BinaryKind::kMax && b.hides()) return lowered(std::max(a.number, b.number));
  return kind == BinaryKind::kMul && b.kind == Filler::Kind::kExactly ? lowered(a.number * b.number)
                                                                      : Filler();
}

Filler combined(BinaryKind kind, DType dtype, const Filler& a, const Filler& b) {
  const bool is_exact = b.kind == Filler::Kind::kExactly;
  if (kind == BinaryKind::kSub && is_exact)
    return combined(BinaryKind::kAdd, dtype, a, Filler::exactly(-b.number));
  if (kind == BinaryKind::kDiv) {
    if (a.is(0)) return a;
    return is_exact && b.number > 0 && a.hides() && is_float(dtype) ? lowered(a.number / b.number) : Filler();
  }
  const Filler left = dominated(kind, dtype, a, b);
  return left.kind != Filler::Kind::kUnknown ? left : dominated(kind, dtype, b, a);
}

Filler selected(const Filler& condition, const Filler& a, const Filler& b) {
  if (condition.kind == Filler::Kind::kExactly) return condition.number != 0 ? a : b;
  if (a.kind == Filler::Kind::kExactly && b.is(a.number)) return a;
  return a.hides() && b.hides() ? lowered(std::max(a.number, b.number)) : Filler();
}

}  // namespace

bool Filler::hides() const { return kind != Kind::kUnknown && number <= kHiding; }

Filler apply(const Node& node, const std::vector<Filler>& operands, const Evaluator& evaluator) {
  if (std::ranges::all_of(operands, [](const Filler& each) { return each.kind == Filler::Kind::kExactly; }))
    return computed(node, operands, evaluator);
  const DType dtype = node.output().dtype();
  if (const auto* binary = node.as<Binary>()) return combined(binary->kind, dtype, operands[0], operands[1]);
  if (node.as<Select>() != nullptr) return selected(operands[0], operands[1], operands[2]);
  if (node.as<Cast>() != nullptr && is_float(dtype)) return operands[0];
  const auto* unary = node.as<Unary>();
  if (unary != nullptr && unary->function.kind == UnaryKind::kClamp && operands[0].hides())
    return lowered(std::max<double>(operands[0].number, unary->function.alpha));
  return {};
}

bool is_neutral(const Filler& filler, ReduceKind kind, DType dtype) {
  switch (kind) {
    case ReduceKind::kSum:
      return filler.is(0);
    case ReduceKind::kProd:
      return filler.is(1);
    case ReduceKind::kMax:
      return dtype == DType::kBool ? filler.is(0)
                                   : is_float(dtype) && filler.hides() && filler.number <= kBelowAnyValue;
    case ReduceKind::kMin:
      return dtype == DType::kBool && filler.is(1);
    default:
      return false;
  }
}

}  // namespace ferrule::batching
