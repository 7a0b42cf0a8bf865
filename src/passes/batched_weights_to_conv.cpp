// A product with a batch of constant matrices is a grouped convolution with a window of one, whose weights a
// backend packs ahead of time and after which it can apply a bias and an activation.
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

Value batched_weights_to_conv(Rewriter& /*rewriter*/, const Node& node) {
  if (node.as<MatMul>() == nullptr || node.output().dtype() != DType::kFloat32) return {};
  const Shape& shape = node.output().shape();
  const int rank = node.output().rank();
  const auto with_all_axes = [&](Value value) {
    Shape longer(static_cast<size_t>(rank - value.rank()), 1);
    longer.insert(longer.end(), value.shape().begin(), value.shape().end());
    return reshape(value, longer);
  };
  Value weights = node.input(1);
  if (weights.constant() == nullptr || weights.rank() == 2 || product(weights.shape()) == 0) return {};
  const Value x = with_all_axes(node.input(0));
  weights = with_all_axes(weights);
  const Size depth = weights.extent(-2);
  const Size columns = weights.extent(-1);
  const Size groups = product({weights.shape().begin(), weights.shape().end() - 2});
  if (groups == 1) return matmul(x, reshape(weights, {depth, columns}));

  // The axes along which the weights repeat are the rows, and go first.
  Order order;
  Order channel_axes;
  Size rows = 1;
  for (int axis = 0; axis < rank - 1; ++axis) {
    if (axis == rank - 2 || weights.extent(axis) == 1) {
      order.push_back(axis);
      rows = rows * x.extent(axis);
    } else if (x.extent(axis) == weights.extent(axis)) {
      channel_axes.push_back(axis);
    } else {
      return {};
    }
  }
  order.insert(order.end(), channel_axes.begin(), channel_axes.end());
  order.push_back(rank - 1);

  Conv grouped;
  grouped.windows = {Window()};
  grouped.groups = groups.constant();
  const Value filters = reshape(move_axis(weights, -1, -2), {groups * columns, depth, 1});
  const Value y = conv(reshape(transpose(x, order), {rows, groups * depth, 1}), filters, {}, grouped);
  return transpose(reshape(y, permuted(shape, order)), inverse(order));
}

}  // namespace ferrule::passes
