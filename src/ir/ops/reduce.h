#pragma once

#include "base/kinds.h"
#include "ir/op.h"

namespace ferrule::ir {

/// The reduced axes, which are sorted, stay with extent 1.
struct Reduce final : Op {
  ReduceKind kind = ReduceKind::kSum;
  std::vector<int> reduced;

  std::string_view name() const override { return "reduce"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Value simplify(const Values& inputs) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override { return product(node.input(0).shape()); }
};

/// The int64 position of the largest or smallest element along an axis, which stays with extent 1.
struct ArgReduce final : Op {
  int axis = 0;
  bool smallest = false;
  bool last_of_ties = false;

  std::string_view name() const override { return "arg_reduce"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override { return product(node.input(0).shape()); }
};

/// With no axes it does nothing.
Value reduce(ReduceKind kind, Value x, const std::vector<int64_t>& axes, bool keep_axes = true);
Value arg_reduce(Value x, int64_t axis, bool smallest, bool last_of_ties);

}  // namespace ferrule::ir
