// Operators that rearrange elements in a fixed pattern.
#pragma once

#include "base/kinds.h"
#include "ir/op.h"
#include "ir/strides.h"

namespace ferrule::ir {

struct Reshape final : Op {
  Shape shape;

  std::string_view name() const override { return "reshape"; }
  Shape sizes() const override { return shape; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Value simplify(const Values& inputs) const override;
  bool only_moves(size_t /*input*/) const override { return true; }
  AxisMap axes(const Node& node) const override;
};

/// Output axis i is input axis order[i].
struct Transpose final : Op {
  Order order;

  std::string_view name() const override { return "transpose"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Value simplify(const Values& inputs) const override;
  bool only_moves(size_t /*input*/) const override { return true; }
  AxisMap axes(const Node& node) const override;
};

/// Along one axis: `count` elements from `start`, `step` apart. Whoever builds it keeps them inside the axis.
struct Slice final : Op {
  int axis = 0;
  Size start;
  Size count;
  Size step = 1;

  std::string_view name() const override { return "slice"; }
  std::string attributes() const override;
  Shape sizes() const override { return {start, count, step}; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Value simplify(const Values& inputs) const override;
  bool only_moves(size_t /*input*/) const override { return true; }
  AxisMap axes(const Node& node) const override;
};

/// Adds leading axes, and repeats those of extent 1.
struct Broadcast final : Op {
  Shape shape;

  std::string_view name() const override { return "broadcast"; }
  Shape sizes() const override { return shape; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Value simplify(const Values& inputs) const override;
  bool only_moves(size_t /*input*/) const override { return true; }
  AxisMap axes(const Node& node) const override;
};

struct Concat final : Op {
  int axis = 0;

  std::string_view name() const override { return "concat"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Value simplify(const Values& inputs) const override;
  bool only_moves(size_t /*input*/) const override { return true; }
  AxisMap axes(const Node& node) const override;
};

/// Inputs: x, and for kConstant optionally the value, which has one element and is otherwise 0.
struct Pad final : Op {
  PadKind kind = PadKind::kConstant;
  Shape before;
  Shape after;

  std::string_view name() const override { return "pad"; }
  std::string attributes() const override;
  Shape sizes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Value simplify(const Values& inputs) const override;
  AxisMap axes(const Node& node) const override;
};

/// Every extent is given: none is inferred or copied.
Value reshape(Value x, Shape shape);
Value transpose(Value x, Order order);
Value move_axis(Value x, int64_t from, int64_t to);
Value slice(Value x, int64_t axis, const Size& start, const Size& count, const Size& step = 1);
/// Position `index`, which is not negative, with the axis removed.
Value pick(Value x, int64_t axis, const Size& index);
Value broadcast(Value x, Shape shape);
Value concat(const Values& parts, int64_t axis);
/// One entry for each axis, none negative.
Value pad(Value x, Shape before, Shape after, PadKind kind = PadKind::kConstant, Value value = {});

/// `axes` count in the result.
Value unsqueeze(Value x, const std::vector<int64_t>& axes);
/// Requires each to have extent 1.
Value squeeze(Value x, const std::vector<int64_t>& axes);
Value full(Builder& builder, Shape shape, double value, DType dtype);

/// Gives `x` a shape of its rank that the caller knows to be equal at run time, but is written differently.
Value assume_shape(Value x, const Shape& shape);

/// The shape that both broadcast to, with the checks that this needs.
Shape broadcast_shapes(Builder& builder, const Shape& a, const Shape& b);

}  // namespace ferrule::ir
