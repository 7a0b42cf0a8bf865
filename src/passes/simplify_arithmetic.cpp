// Drops operations that change nothing, and spells the others in the way that later passes look for.
#include <cmath>
#include <limits>

#include "passes/match.h"
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

namespace {

Value clamp(Value x, float low, float high) {
  return low == 0 && std::isinf(high) && high > 0 ? unary(x, UnaryKind::kRelu)
                                                  : unary(x, UnaryKind::kClamp, low, high);
}

Value with_number(BinaryKind kind, Value x, double number) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const bool is_single = x.dtype() == DType::kFloat32;
  const auto single = is_single ? static_cast<float>(number) : 0;
  switch (kind) {
    // Adding 0 turns -0 into 0, which a later division would show.
    case BinaryKind::kAdd:
      return number == 0 && !is_float(x.dtype()) ? x : Value();
    case BinaryKind::kMul:
    case BinaryKind::kDiv:
      return number == 1 ? x : Value();
    case BinaryKind::kPow:
      if (number == 2) return x * x;
      if (number == 3 && !is_half(x.dtype())) return x * x * x;
      return number == 1 ? x : Value();
    case BinaryKind::kPRelu:
      return is_single ? unary(x, UnaryKind::kLeakyRelu, single) : Value();
    case BinaryKind::kMax:
      return is_single ? clamp(x, single, kInfinity) : Value();
    case BinaryKind::kMin:
      if (!is_single) return {};
      if (const Value inner = operand_of(x, UnaryKind::kRelu)) return clamp(inner, 0, single);
      if (const Value inner = operand_of(x, UnaryKind::kClamp)) {
        const Function& bounds = x.made_by<Unary>()->function;
        return clamp(inner, bounds.alpha, std::min(bounds.beta, single));
      }
      return clamp(x, -kInfinity, single);
    default:
      return {};
  }
}

}  // namespace

Value simplify_arithmetic(Rewriter& /*rewriter*/, const Node& node) {
  const auto* binary = node.as<Binary>();
  if (binary == nullptr) return {};
  for (const auto& [x, constant] : operands_of(node.output(), binary->kind)) {
    const std::optional<double> number = uniform_value(constant);
    if (number && x.type() == node.output().type()) return with_number(binary->kind, x, *number);
  }
  return {};
}

}  // namespace ferrule::passes
