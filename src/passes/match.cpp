#include "passes/match.h"

#include <cmath>

namespace ferrule::passes {

using namespace ir;

namespace {

void add_factors(Value value, int depth, Factors& factors) {
  const auto* binary = depth > 0 ? value.made_by<Binary>() : nullptr;
  if (const std::optional<double> number = uniform_value(value)) {
    factors.coefficient *= *number;
  } else if (binary != nullptr && binary->kind == BinaryKind::kMul) {
    add_factors(value.node()->input(0), depth - 1, factors);
    add_factors(value.node()->input(1), depth - 1, factors);
  } else if (binary != nullptr && binary->kind == BinaryKind::kDiv && uniform_value(value.node()->input(1))) {
    add_factors(value.node()->input(0), depth - 1, factors);
    factors.coefficient /= *uniform_value(value.node()->input(1));
  } else {
    factors.values.push_back(value);
  }
}

}  // namespace

Value operand_of(Value value, UnaryKind kind) {
  const auto* unary = value.made_by<Unary>();
  return unary != nullptr && unary->function.kind == kind ? value.node()->input(0) : Value();
}

std::vector<Pair> operands_of(Value value, BinaryKind kind) {
  const auto* binary = value.made_by<Binary>();
  if (binary == nullptr || binary->kind != kind) return {};
  const Value a = value.node()->input(0);
  const Value b = value.node()->input(1);
  const bool commutes = kind == BinaryKind::kAdd || kind == BinaryKind::kMul || kind == BinaryKind::kMin ||
                        kind == BinaryKind::kMax || kind == BinaryKind::kAnd || kind == BinaryKind::kOr;
  return commutes ? std::vector<Pair>{{a, b}, {b, a}} : std::vector<Pair>{{a, b}};
}

bool is_about(double value, double number) { return std::abs(value - number) <= 2e-6 * std::abs(number); }

bool is_about(Value value, double number) {
  const std::optional<double> found = uniform_value(value);
  return found && is_about(*found, number);
}

Value minus_constant(Value value, double number) {
  for (const auto& [x, addend] : operands_of(value, BinaryKind::kAdd)) {
    if (is_about(addend, number)) return x;
  }
  return {};
}

Factors factors_of(Value value) {
  constexpr int kDeepest = 3;
  Factors factors;
  if (value && is_float(value.dtype())) add_factors(value, kDeepest, factors);
  return factors;
}

Value over_constant(Value value, double number) {
  for (const auto& [x, factor] : operands_of(value, BinaryKind::kMul)) {
    if (is_about(factor, number)) return x;
  }
  for (const auto& [x, divisor] : operands_of(value, BinaryKind::kDiv)) {
    if (is_about(divisor, 1 / number)) return x;
  }
  return {};
}

Value vector_along(Value operand, Value full, int axis) {
  const int lead = full.rank() - operand.rank();
  if (operand.constant() == nullptr || lead < 0 || !full.extent(axis).is_constant()) return {};
  for (int i = 0; i < operand.rank(); ++i) {
    if (operand.extent(i) != 1 && (i + lead != axis || operand.extent(i) != full.extent(axis))) return {};
  }
  return broadcast(reshape(operand, {product(operand.shape())}), {full.extent(axis)});
}

}  // namespace ferrule::passes
