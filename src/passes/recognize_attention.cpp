// softmax(q k' * scale + mask) v
#include <cmath>

#include "passes/match.h"
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

namespace {

/// Broadcasts the leading axes to those of `like`, and makes them two.
Value with_heads(Value x, Value like) {
  Shape shape(like.shape().begin(), like.shape().end() - 2);
  shape.insert(shape.begin(), 2 - shape.size(), 1);
  shape.insert(shape.end(), {x.extent(-2), x.extent(-1)});
  return broadcast(x, shape);
}

Value as_attention(const Rewriter& rewriter, Value scaled, Value mask, const Node& mixing) {
  const Factors factors = factors_of(scaled);
  if (factors.values.size() != 1 || !std::isnormal(static_cast<float>(factors.coefficient))) return {};
  const Value scores = factors.values[0];
  const Value weights = mixing.input(0);
  if (scores.made_by<MatMul>() == nullptr || !rewriter.has_one_use(scores) || !rewriter.has_one_use(scaled) ||
      scores.extent(-2) != weights.extent(-2) || scores.extent(-1) != weights.extent(-1)) {
    return {};
  }
  const Value y = mixing.output();
  const Value keys = move_axis(scores.node()->input(1), -1, -2);
  return reshape(attention(with_heads(scores.node()->input(0), y), with_heads(keys, y),
                           with_heads(mixing.input(1), y), mask, static_cast<float>(factors.coefficient)),
                 y.shape());
}

}  // namespace

Value recognize_attention(Rewriter& rewriter, const Node& node) {
  if (node.as<MatMul>() == nullptr || node.output().dtype() != DType::kFloat32 || node.output().rank() > 4)
    return {};
  const Value weights = node.input(0);
  const auto* softmax = weights.made_by<Softmax>();
  if (softmax == nullptr || softmax->log || softmax->axis != weights.rank() - 1 ||
      !rewriter.has_one_use(weights))
    return {};
  // Two constant matrices around a softmax are two dense layers, which run faster with packed weights.
  if (node.input(1).constant() != nullptr) return {};

  const Value logits = weights.node()->input(0);
  if (!rewriter.has_one_use(logits)) return {};
  for (const auto& [scaled, mask] : operands_of(logits, BinaryKind::kAdd)) {
    if (const Value fused = as_attention(rewriter, scaled, mask, node)) return fused;
  }
  return as_attention(rewriter, logits, {}, node);
}

}  // namespace ferrule::passes
