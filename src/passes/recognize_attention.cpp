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

/// Takes a constant factor off queries or keys, where some exporters put the scale.
Value unscaled(const Rewriter& rewriter, Value x, double& scale) {
  const Factors factors = factors_of(x);
  if (factors.values.size() != 1 || factors.values[0].type() != x.type() || !rewriter.has_one_use(x))
    return x;
  scale *= factors.coefficient;
  return factors.values[0];
}

/// `masks` are added to the scores.
Value as_attention(const Rewriter& rewriter, Value scaled, Values masks, const Node& mixing,
                   bool zeroes_nan) {
  // A relative bias and a mask are added one after the other.
  constexpr size_t kMostMasks = 2;
  if (!rewriter.has_one_use(scaled)) return {};
  for (const auto& [rest, mask] :
       operands_of(masks.size() < kMostMasks ? scaled : Value(), BinaryKind::kAdd)) {
    masks.push_back(mask);
    if (const Value fused = as_attention(rewriter, rest, masks, mixing, zeroes_nan)) return fused;
    masks.pop_back();
  }

  const Factors factors = factors_of(scaled);
  const Value scores = factors.values.size() == 1 ? factors.values[0] : Value();
  const Value weights = mixing.input(0);
  if (scores.made_by<MatMul>() == nullptr || !rewriter.has_one_use(scores) ||
      scores.extent(-2) != weights.extent(-2) || scores.extent(-1) != weights.extent(-1)) {
    return {};
  }
  double scale = factors.coefficient;
  const Value queries = unscaled(rewriter, scores.node()->input(0), scale);
  const Value keys = unscaled(rewriter, scores.node()->input(1), scale);
  if (!std::isnormal(static_cast<float>(scale))) return {};
  masks.resize(kMostMasks);
  const Value y = mixing.output();
  return reshape(attention(with_heads(queries, y), with_heads(move_axis(keys, -1, -2), y),
                           with_heads(mixing.input(1), y), masks[1] ? masks[1] + masks[0] : masks[0],
                           static_cast<float>(scale), zeroes_nan),
                 y.shape());
}

/// w, if `value` is w with zeros in the place of its NaNs.
Value without_guard(Value value) {
  if (value.made_by<Select>() == nullptr) return {};
  const Node& select = *value.node();
  const Value inverted = operand_of(select.input(0), UnaryKind::kNot);
  const Value is_number = inverted ? inverted : select.input(0);
  const Value kept = select.input(inverted ? 2 : 1);
  const auto* test = is_number.made_by<Compare>();
  const bool is_guard = test != nullptr && test->kind == CompareKind::kEqual &&
                        is_number.node()->input(0).is(kept) && is_number.node()->input(1).is(kept) &&
                        uniform_value(select.input(inverted ? 1 : 2)) == 0.0;
  return is_guard && kept.type() == value.type() ? kept : Value();
}

}  // namespace

Value recognize_attention(Rewriter& rewriter, const Node& node) {
  if (node.as<MatMul>() == nullptr || node.output().dtype() != DType::kFloat32 || node.output().rank() > 4)
    return {};
  const Value guarded = without_guard(node.input(0));
  const Value weights = guarded ? guarded : node.input(0);
  const auto* softmax = weights.made_by<Softmax>();
  if (softmax == nullptr || softmax->log || softmax->axis != weights.rank() - 1 ||
      !rewriter.has_one_use(node.input(0)))
    return {};
  // Two constant matrices around a softmax are two dense layers, which run faster with packed weights.
  if (node.input(1).constant() != nullptr) return {};
  return as_attention(rewriter, weights.node()->input(0), {}, node, static_cast<bool>(guarded));
}

}  // namespace ferrule::passes
