#include "ir/ops/norms.h"

#include "ir/ops.h"

namespace ferrule::ir {

std::string Softmax::attributes() const { return fmt::format("axis={}{}", axis, log ? " log" : ""); }

std::vector<Type> Softmax::infer(const Values& inputs, Builder& /*builder*/) const {
  require_float(inputs[0]);
  return {inputs[0].type()};
}

AxisMap Softmax::axes(const Node& node) const {
  AxisMap map;
  keep_axes(map, node, 0, {axis});
  return map;
}

Values Softmax::decompose(const Node& node) const {
  const Value shifted = node.input(0) - reduce(ReduceKind::kMax, node.input(0), {axis});
  const Value total = reduce(ReduceKind::kSum, exp(shifted), {axis});
  if (!log) return {exp(shifted) / total};
  // A total near 1 has lost the last digits of the powers under 1, which are therefore summed apart too.
  const Value ones = floor(exp(shifted));
  const Value lesser = reduce(ReduceKind::kSum, exp(shifted) - ones, {axis});
  const Value lost = lesser - (total - reduce(ReduceKind::kSum, ones, {axis}));
  return {shifted - (ir::log(total) + lost / total)};
}

std::string Norm::attributes() const { return fmt::format("epsilon={}{}", epsilon, rms ? " rms" : ""); }

std::vector<Type> Norm::infer(const Values& inputs, Builder& builder) const {
  require_float(inputs[0]);
  require_same_dtype(inputs);
  for (const Value vector : std::span(inputs).subspan(1)) {
    if (vector && vector.rank() != 1)
      fail("a scale or bias must be a vector, not of shape {}", to_string(vector.shape()));
    if (vector)
      builder.require_equal(vector.extent(0), inputs[0].extent(-1),
                            "a scale or bias has {} elements for rows of {}");
  }
  return {inputs[0].type()};
}

AxisMap Norm::axes(const Node& node) const {
  AxisMap map;
  keep_axes(map, node, 0, {node.output().rank() - 1});
  return map;
}

Values Norm::decompose(const Node& node) const {
  const auto mean = [](Value rows) { return reduce(ReduceKind::kMean, rows, {-1}); };
  const Value centred = rms ? node.input(0) : node.input(0) - mean(node.input(0));
  Value y = centred / sqrt(mean(centred * centred) + epsilon);
  if (node.input(1)) y = y * node.input(1);
  return {node.input(2) ? y + node.input(2) : y};
}

Value softmax(Value x, int64_t axis, bool log) {
  Softmax op;
  op.axis = x.axis(axis);
  op.log = log;
  return x.builder().add_one(std::move(op), {x});
}

Value normalize(Value x, int64_t first_axis, float epsilon, bool rms) {
  const auto first = x.shape().begin() + x.axis(first_axis);
  Shape rows(x.shape().begin(), first);
  rows.push_back(product({first, x.shape().end()}));
  Norm op;
  op.epsilon = epsilon;
  op.rms = rms;
  return reshape(x.builder().add_one(std::move(op), {reshape(x, rows), {}, {}}), x.shape());
}

}  // namespace ferrule::ir
