#include "ir/ops/matmul.h"

#include "ir/ops.h"

namespace ferrule::ir {

std::vector<Type> MatMul::infer(const Values& inputs, Builder& builder) const {
  const Value a = inputs[0];
  const Value b = inputs[1];
  require_same_dtype(inputs);
  require_number(a);
  builder.require_equal(a.extent(-1), b.extent(-2),
                        "the left matrix has {} columns, but the right has {} rows");
  Shape shape = broadcast_shapes(builder, {a.shape().begin(), a.shape().end() - 2},
                                 {b.shape().begin(), b.shape().end() - 2});
  shape.insert(shape.end(), {a.extent(-2), b.extent(-1)});
  return {{a.dtype(), shape}};
}

AxisMap MatMul::axes(const Node& node) const {
  const int left_inner = node.input(0).rank() - 1;
  const int right_inner = node.input(1).rank() - 2;
  AxisMap map{{0, left_inner, -1, AxisLink::Kind::kReduced}, {1, right_inner, -1, AxisLink::Kind::kReduced}};
  keep_axes(map, node, 0, {left_inner});
  keep_axes(map, node, 1, {right_inner});
  return map;
}

Size MatMul::flops(const Node& node) const {
  return 2 * product(node.output().shape()) * node.input(1).extent(-2);
}

Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0)
    fail("cannot multiply {} by {} as matrices", to_string(a.shape()), to_string(b.shape()));
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});
  return a.builder().add_one(MatMul(), {a, b});
}

}  // namespace ferrule::ir
