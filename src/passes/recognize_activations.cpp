// Finds activations that exporters write out, most of which are x times a gate that is a function of x.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/match.h"
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

namespace {

/// Whether `value` is sqrt(2 / pi) * (x + 0.044715 * x^3).
bool is_gelu_cubic(Value value, Value x) {
  for (const auto& [linear, cubic] :
       operands_of(over_constant(value, std::sqrt(2 / std::numbers::pi)), BinaryKind::kAdd)) {
    const Factors factors = factors_of(cubic);
    if (linear.is(x) && is_about(factors.coefficient, 0.044715) && factors.values.size() == 3 &&
        std::ranges::all_of(factors.values, [&](Value factor) { return factor.is(x); })) {
      return true;
    }
  }
  return false;
}

/// x, if `value` is x + 3 clamped to [0, 6].
Value hard_gated(Value value) {
  const Value x = minus_constant(operand_of(value, UnaryKind::kClamp), 3);
  return x && value.made_by<Unary>()->function.alpha == 0 && value.made_by<Unary>()->function.beta == 6
             ? x
             : Value();
}

/// coefficient * x * gate, as one function.
Value gated(double coefficient, Value x, Value gate) {
  const auto* last = gate.made_by<Unary>();
  if (coefficient == 1 && operand_of(gate, UnaryKind::kSigmoid).is(x)) return unary(x, UnaryKind::kSilu);
  if (coefficient == 1 && operand_of(gate, UnaryKind::kHardSigmoid).is(x)) {
    return unary(x, UnaryKind::kHardSwish, last->function.alpha, last->function.beta);
  }
  if (is_about(coefficient, 1.0 / 6) && hard_gated(gate).is(x)) {
    return unary(x, UnaryKind::kHardSwish, 1.0F / 6, 0.5F);
  }
  if (coefficient != 0.5) return {};
  const Value curve = minus_constant(gate, 1);
  if (over_constant(operand_of(curve, UnaryKind::kErf), 1 / std::numbers::sqrt2).is(x))
    return unary(x, UnaryKind::kGelu);
  return is_gelu_cubic(operand_of(curve, UnaryKind::kTanh), x) ? unary(x, UnaryKind::kGeluTanh) : Value();
}

}  // namespace

Value recognize_activations(Rewriter& /*rewriter*/, const Node& node) {
  if (node.as<Binary>() == nullptr || node.output().dtype() != DType::kFloat32) return {};
  const Factors factors = factors_of(node.output());
  if (factors.values.size() == 1 && is_about(factors.coefficient, 1.0 / 6)) {
    const Value x = hard_gated(factors.values[0]);
    if (x && x.type() == node.output().type()) return unary(x, UnaryKind::kHardSigmoid, 1.0F / 6, 0.5F);
  }
  if (factors.values.size() != 2) return {};
  for (const size_t first : {0, 1}) {
    const Value x = factors.values[first];
    if (x.type() != node.output().type()) continue;
    if (const Value function = gated(factors.coefficient, x, factors.values[1 - first])) return function;
  }
  return {};
}

}  // namespace ferrule::passes
