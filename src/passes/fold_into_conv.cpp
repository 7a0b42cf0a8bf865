// A convolution takes in arithmetic with a constant for each channel, which is what a batch norm comes to.
#include <algorithm>
#include <cmath>

#include "passes/match.h"
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

namespace {

/// Scaling each term of a sum is the same as scaling the sum only for an ordinary number.
bool is_ordinary(Value vector, BinaryKind kind) {
  return std::ranges::all_of(vector.constant()->reals(), [&](double value) {
    return std::isfinite(value) && (value != 0 || kind != BinaryKind::kDiv);
  });
}

}  // namespace

Value fold_into_conv(Rewriter& rewriter, const Node& node) {
  const auto* binary = node.as<Binary>();
  if (binary == nullptr || binary->kind > BinaryKind::kDiv || node.output().dtype() != DType::kFloat32)
    return {};
  const bool scales = binary->kind == BinaryKind::kMul || binary->kind == BinaryKind::kDiv;
  for (const auto& [y, constant] : operands_of(node.output(), binary->kind)) {
    const auto* attributes = y.made_by<Conv>();
    if (attributes == nullptr || !rewriter.has_one_use(y)) continue;
    Value weights = y.node()->input(1);
    Value bias = y.node()->input(2);
    const Value vector = vector_along(constant, y, 1);
    if (!vector || (scales && (weights.constant() == nullptr || !is_ordinary(vector, binary->kind))))
      continue;

    rewriter.builder().set_origin(y.node()->origin);
    if (scales) {
      Shape column(weights.shape().size(), 1);
      column[0] = vector.extent(0);
      weights = ir::binary(binary->kind, weights, reshape(vector, column));
    }
    if (bias || !scales) bias = ir::binary(binary->kind, bias ? Operand(bias) : Operand(0), vector);
    return conv(y.node()->input(0), weights, bias, *attributes);
  }
  return {};
}

}  // namespace ferrule::passes
