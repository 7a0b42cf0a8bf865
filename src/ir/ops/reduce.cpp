#include "ir/ops/reduce.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/ops.h"

namespace ferrule::ir {
namespace {

AxisMap reducing(const Node& node, const std::vector<int>& reduced) {
  AxisMap map;
  keep_axes(map, node, 0, reduced);
  for (const int axis : reduced) map.push_back({0, axis, axis, AxisLink::Kind::kReduced});
  return map;
}

}  // namespace

std::string Reduce::attributes() const {
  constexpr const char* kNames[] = {"sum", "mean", "prod", "max", "min"};
  return fmt::format("{} axes={}", kNames[static_cast<size_t>(kind)], fmt::join(reduced, ","));
}

std::vector<Type> Reduce::infer(const Values& inputs, Builder& /*builder*/) const {
  if (kind != ReduceKind::kMax && kind != ReduceKind::kMin) require_number(inputs[0]);
  Type type = inputs[0].type();
  for (const int axis : reduced) type.shape[static_cast<size_t>(axis)] = 1;
  return {type};
}

Value Reduce::simplify(const Values& inputs) const {
  return std::ranges::all_of(reduced, [&](int axis) { return inputs[0].extent(axis) == 1; }) ? inputs[0]
                                                                                             : Value();
}

AxisMap Reduce::axes(const Node& node) const { return reducing(node, reduced); }

std::string ArgReduce::attributes() const {
  return fmt::format("{} axis={} {}", smallest ? "min" : "max", axis, last_of_ties ? "last" : "first");
}

std::vector<Type> ArgReduce::infer(const Values& inputs, Builder& builder) const {
  require_number(inputs[0]);
  builder.require_nonnegative(inputs[0].extent(axis) - 1, "an empty axis has no largest or smallest element");
  Shape shape = inputs[0].shape();
  shape[static_cast<size_t>(axis)] = 1;
  return {{DType::kInt64, shape}};
}

AxisMap ArgReduce::axes(const Node& node) const { return reducing(node, {axis}); }

Value reduce(ReduceKind kind, Value x, const std::vector<int64_t>& axes, bool keep_axes) {
  Reduce op;
  op.kind = kind;
  for (const int64_t axis : axes) op.reduced.push_back(x.axis(axis));
  std::ranges::sort(op.reduced);
  op.reduced.erase(std::unique(op.reduced.begin(), op.reduced.end()), op.reduced.end());
  const Value result = x.builder().add_one(std::move(op), {x});
  return keep_axes ? result : squeeze(result, axes);
}

Value arg_reduce(Value x, int64_t axis, bool smallest, bool last_of_ties) {
  ArgReduce op;
  op.axis = x.axis(axis);
  op.smallest = smallest;
  op.last_of_ties = last_of_ties;
  return x.builder().add_one(std::move(op), {x});
}

}  // namespace ferrule::ir
