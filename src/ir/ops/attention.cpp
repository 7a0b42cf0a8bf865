#include "ir/ops/attention.h"

#include <limits>

#include "ir/ops.h"

namespace ferrule::ir {

std::string Attention::attributes() const {
  return fmt::format("scale={}{}{}", scale, zeroes_nan ? " zeroes_nan" : "",
                     only_hidden ? " only_hidden" : "");
}

std::vector<Type> Attention::infer(const Values& inputs, Builder& builder) const {
  const Value q = inputs[0];
  const Value k = inputs[1];
  const Value v = inputs[2];
  require_float(q);
  require_same_dtype(inputs);
  for (const Value x : {q, k, v}) {
    if (x.rank() != 4) fail("attention takes [batch, heads, length, size], not {}", to_string(x.shape()));
    builder.require_equal(q.extent(0), x.extent(0), "the batch sizes differ: {} and {}");
    builder.require_equal(q.extent(1), x.extent(1), "the numbers of heads differ: {} and {}");
  }
  builder.require_equal(q.extent(3), k.extent(3), "queries have size {}, but keys {}");
  builder.require_equal(k.extent(2), v.extent(2), "there are {} keys for {} values");
  if (const Value mask = inputs[3]) {
    Broadcast to_scores;
    to_scores.shape = {q.extent(0), q.extent(1), q.extent(2), k.extent(2)};
    to_scores.infer({mask}, builder);
  }
  return {{q.dtype(), {q.extent(0), q.extent(1), q.extent(2), v.extent(3)}}};
}

AxisMap Attention::axes(const Node& node) const {
  AxisMap map{{1, 2, -1, AxisLink::Kind::kReduced}, {2, 2, -1, AxisLink::Kind::kReduced}};
  keep_axes(map, node, 0, {3});
  keep_axes(map, node, 1, {2, 3});
  keep_axes(map, node, 2, {2});
  if (node.input(3)) keep_axes(map, node, 3, {node.input(3).rank() - 1});
  return map;
}

Size Attention::flops(const Node& node) const {
  return 2 * node.input(1).extent(2) * (product(node.input(0).shape()) + product(node.output().shape()));
}

Values Attention::decompose(const Node& node) const {
  const Value scores = matmul(node.input(0), move_axis(node.input(1), 2, 3)) * scale;
  const Value masked = node.input(3) ? scores + node.input(3) : scores;
  const Value weights = softmax(masked, -1);
  if (zeroes_nan && only_hidden) return {matmul(zero_hidden_rows(weights, masked), node.input(2))};
  return {matmul(zeroes_nan ? where(equals(weights, weights), weights, 0) : weights, node.input(2))};
}

std::vector<Type> PackedAttention::infer(const Values& inputs, Builder& builder) const {
  return each.infer({inputs[0], inputs[1], inputs[2], {}}, builder);
}

/// As if the sequences were equally long.
Size PackedAttention::flops(const Node& node) const {
  return floor_div(each.flops(node), node.input(3).extent(0));
}

Value attention(Value q, Value k, Value v, Value mask, float scale, bool zeroes_nan, bool only_hidden) {
  Attention op;
  op.scale = scale;
  op.zeroes_nan = zeroes_nan;
  op.only_hidden = only_hidden;
  return q.builder().add_one(std::move(op), {q, k, v, mask});
}

Value zero_hidden_rows(Value weights, Value scores) {
  const Value is_seen = ~equals(scores, -std::numeric_limits<double>::infinity());
  return where(~reduce(ReduceKind::kMax, is_seen, {scores.rank() - 1}), 0, weights);
}

}  // namespace ferrule::ir
