// softmax(q k' * scale + mask) v
#include <cmath>
#include <limits>

#include "passes/match.h"
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

namespace {

/// The product of the weights and the values.
struct Mixing {
  Value weights;
  Value values;
  /// The axes before the last two.
  Shape leading;
};

/// What becomes of weights that are NaN, as in ir::Attention.
struct NanGuard {
  bool zeroes_nan;
  bool only_hidden;
};

/// PyTorch's decomposed matmul has merged the leading axes, which are apart again here.
Mixing mixing_of(const Rewriter& rewriter, const Node& node) {
  const Value flat = node.input(0);
  const Value values = node.input(1);
  const Value weights = flat.made_by<Reshape>() != nullptr ? flat.node()->input(0) : Value();
  if (!weights || weights.rank() != 4 || flat.rank() != 3 || values.rank() != 3 ||
      !rewriter.has_one_use(flat) ||
      flat.shape() != Shape{weights.extent(0) * weights.extent(1), weights.extent(2), weights.extent(3)} ||
      values.extent(0) != flat.extent(0)) {
    return {flat, values, {node.output().shape().begin(), node.output().shape().end() - 2}};
  }
  return {weights,
          reshape(values, {weights.extent(0), weights.extent(1), values.extent(1), values.extent(2)}),
          {weights.extent(0), weights.extent(1)}};
}

/// Broadcasts the leading axes to the product's, and makes them two.
Value with_heads(Value x, const Mixing& mixing) {
  Shape shape = mixing.leading;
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
Value as_attention(const Rewriter& rewriter, Value scaled, Values masks, const Mixing& mixing,
                   NanGuard guard) {
  // A relative bias and a mask are added one after the other.
  constexpr size_t kMostMasks = 2;
  for (const auto& [rest, mask] :
       operands_of(masks.size() < kMostMasks ? scaled : Value(), BinaryKind::kAdd)) {
    if (!rewriter.has_one_use(rest)) continue;
    masks.push_back(mask);
    if (const Value fused = as_attention(rewriter, rest, masks, mixing, guard)) return fused;
    masks.pop_back();
  }

  const Factors factors = factors_of(scaled);
  const Value scores = factors.values.size() == 1 ? factors.values[0] : Value();
  const Value weights = mixing.weights;
  if (scores.made_by<MatMul>() == nullptr || (!scores.is(scaled) && !rewriter.has_one_use(scores)) ||
      scores.extent(-2) != weights.extent(-2) || scores.extent(-1) != weights.extent(-1)) {
    return {};
  }
  double scale = factors.coefficient;
  const Value queries = unscaled(rewriter, scores.node()->input(0), scale);
  const Value keys = unscaled(rewriter, scores.node()->input(1), scale);
  if (!std::isnormal(static_cast<float>(scale))) return {};
  masks.resize(kMostMasks);
  return attention(with_heads(queries, mixing), with_heads(move_axis(keys, -1, -2), mixing),
                   with_heads(mixing.values, mixing), masks[1] ? masks[1] + masks[0] : masks[0],
                   static_cast<float>(scale), guard.zeroes_nan, guard.only_hidden);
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

/// x, if `value` is x == -infinity.
Value compared_with_hidden(Value value) {
  const auto* test = value.made_by<Compare>();
  const bool is_such = test != nullptr && test->kind == CompareKind::kEqual &&
                       uniform_value(value.node()->input(1)) == -std::numeric_limits<double>::infinity();
  return is_such ? value.node()->input(0) : Value();
}

/// x, if `value` is the largest of each of its rows.
Value rows_of_largest(Value value) {
  const auto* largest = value.made_by<Reduce>();
  const bool is_such = largest != nullptr && largest->kind == ReduceKind::kMax &&
                       largest->reduced == std::vector<int>{value.rank() - 1};
  return is_such ? value.node()->input(0) : Value();
}

/// softmax(x), if `value` is that with zeros in the rows where x is all -infinity: PyTorch's safe softmax.
Value without_row_guard(Value value) {
  if (value.made_by<Select>() == nullptr) return {};
  const Node& select = *value.node();
  Value zeros = select.input(1);
  if (zeros.made_by<Broadcast>() != nullptr) zeros = zeros.node()->input(0);
  const Value kept = select.input(2);
  if (kept.made_by<Softmax>() == nullptr || kept.type() != value.type() || uniform_value(zeros) != 0.0)
    return {};
  const Value is_hidden = select.input(0);
  const Value is_seen = rows_of_largest(operand_of(is_hidden, UnaryKind::kNot));
  const Value scores = is_seen ? compared_with_hidden(operand_of(is_seen, UnaryKind::kNot))
                               : rows_of_largest(compared_with_hidden(is_hidden));
  return scores.is(kept.node()->input(0)) ? kept : Value();
}

}  // namespace

Value recognize_attention(Rewriter& rewriter, const Node& node) {
  if (node.as<MatMul>() == nullptr || node.output().dtype() != DType::kFloat32 || node.output().rank() > 4)
    return {};
  // Two constant matrices around a softmax are two dense layers, which run faster with packed weights.
  if (node.input(1).constant() != nullptr) return {};
  const Mixing mixing = mixing_of(rewriter, node);
  const Value row_guarded = without_row_guard(mixing.weights);
  const Value guarded = row_guarded ? row_guarded : without_guard(mixing.weights);
  const Value weights = guarded ? guarded : mixing.weights;
  const auto* softmax = weights.made_by<Softmax>();
  if (softmax == nullptr || softmax->log || softmax->axis != weights.rank() - 1 ||
      !rewriter.has_one_use(mixing.weights))
    return {};
  const Value scores = weights.node()->input(0);
  if (!row_guarded && !rewriter.has_one_use(scores)) return {};
  // Only a mask hides a whole row.
  const bool zeroes_nan =
      row_guarded ? !operands_of(scores, BinaryKind::kAdd).empty() : static_cast<bool>(guarded);
  const Value y = as_attention(rewriter, scores, {}, mixing, {zeroes_nan, zeroes_nan && row_guarded});
  return y ? reshape(y, node.output().shape()) : y;
}

}  // namespace ferrule::passes
