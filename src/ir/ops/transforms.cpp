#include "ir/ops/transforms.h"

#include <bit>

#include "ir/ops.h"

namespace ferrule::ir {

std::string Accumulate::attributes() const {
  return fmt::format("{} axis={}{}{}", kind == ReduceKind::kSum ? "sum" : "prod", axis,
                     exclusive ? " exclusive" : "", reverse ? " reverse" : "");
}

std::vector<Type> Accumulate::infer(const Values& inputs, Builder& /*builder*/) const {
  require_number(inputs[0]);
  return {inputs[0].type()};
}

AxisMap Accumulate::axes(const Node& node) const {
  AxisMap map;
  keep_axes(map, node, 0, {axis});
  return map;
}

std::vector<Type> Fourier::infer(const Values& inputs, Builder& builder) const {
  require_float(inputs[0]);
  if (inputs[0].rank() < 2) fail("expected rows of complex numbers, not {}", inputs[0].type().to_string());
  builder.require_equal(inputs[0].extent(-1), 2, "a complex number has {} parts, and needs {}");
  return {inputs[0].type()};
}

AxisMap Fourier::axes(const Node& node) const {
  AxisMap map;
  keep_axes(map, node, 0, {node.output().axis(-2), node.output().axis(-1)});
  return map;
}

Size Fourier::flops(const Node& node) const {
  // The customary 5 n log2(n), with a typical n in the logarithm, which a size cannot express.
  const auto length = static_cast<uint64_t>(node.output().extent(-2).typical());
  return floor_div(product(node.output().shape()), 2) * 5 * static_cast<int64_t>(std::bit_width(length / 2));
}

std::vector<Type> Determinant::infer(const Values& inputs, Builder& builder) const {
  const Value x = inputs[0];
  require_float(x);
  if (x.rank() < 2) fail("only matrices have a determinant, not {}", x.type().to_string());
  builder.require_equal(x.extent(-2), x.extent(-1), "a matrix of {} rows and {} columns has no determinant");
  return {{x.dtype(), {x.shape().begin(), x.shape().end() - 2}}};
}

Size Determinant::flops(const Node& node) const {
  return floor_div(2 * product(node.input(0).shape()) * node.input(0).extent(-1), 3);
}

Value accumulate(ReduceKind kind, Value x, int64_t axis, bool exclusive, bool reverse) {
  Accumulate op;
  op.kind = kind;
  op.axis = x.axis(axis);
  op.exclusive = exclusive;
  op.reverse = reverse;
  return x.builder().add_one(std::move(op), {x});
}

Value fourier(Value x, bool inverse) {
  Fourier op;
  op.inverse = inverse;
  return x.builder().add_one(std::move(op), {x});
}

Value determinant(Value x) { return x.builder().add_one(Determinant(), {x}); }

}  // namespace ferrule::ir
