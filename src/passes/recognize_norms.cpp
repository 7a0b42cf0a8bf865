// x / sqrt(mean(x * x) + epsilon) is an RMS norm, and a layer norm where x is y - mean(y).
#include "passes/match.h"
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

namespace {

/// The first of the axes, if `value` is a mean over the last axes of its operand.
std::optional<int> first_averaged_axis(Value value) {
  const auto* mean = value.made_by<Reduce>();
  if (mean == nullptr || mean->kind != ReduceKind::kMean) return std::nullopt;
  const int first = mean->reduced.front();
  return first + std::ssize(mean->reduced) == value.rank() ? std::optional(first) : std::nullopt;
}

/// x / spread, as a norm.
Value as_norm(Value x, Value spread) {
  for (const auto& [variance, epsilon] :
       operands_of(operand_of(spread, UnaryKind::kSqrt), BinaryKind::kAdd)) {
    const std::optional<int> axis = first_averaged_axis(variance);
    const std::optional<double> small = uniform_value(epsilon);
    if (!axis || !small) continue;
    const std::vector<Pair> square = operands_of(variance.node()->input(0), BinaryKind::kMul);
    if (square.empty() || !square[0][0].is(x) || !square[0][1].is(x)) continue;
    for (const auto& [uncentred, mean] : operands_of(x, BinaryKind::kSub)) {
      if (first_averaged_axis(mean) == axis && mean.node()->input(0).is(uncentred))
        return normalize(uncentred, *axis, static_cast<float>(*small));
    }
    return normalize(x, *axis, static_cast<float>(*small), /*rms=*/true);
  }
  return {};
}

/// y, if `value` is 1 / y.
Value inverse_of(Value value) {
  for (const auto& [one, y] : operands_of(value, BinaryKind::kDiv)) {
    if (uniform_value(one) == 1.0) return y;
  }
  return operand_of(value, UnaryKind::kReciprocal);
}

}  // namespace

Value recognize_norms(Rewriter& /*rewriter*/, const Node& node) {
  if (node.as<Binary>() == nullptr || node.output().dtype() != DType::kFloat32) return {};
  std::vector<Pair> quotients = operands_of(node.output(), BinaryKind::kDiv);
  for (const auto& [x, factor] : operands_of(node.output(), BinaryKind::kMul))
    quotients.push_back({x, inverse_of(factor)});
  for (const auto& [x, spread] : quotients) {
    if (x.type() != node.output().type()) continue;
    if (const Value norm = as_norm(x, spread)) return norm;
  }
  return {};
}

}  // namespace ferrule::passes
