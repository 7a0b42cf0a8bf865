#include "export/xnnpack/orders.h"

#include "backends/xnnpack/compile/layouts.h"

namespace ferrule::xnnpack_export {

using namespace ir;

void Orders::hold(Value value, TensorId tensor, Order order) {
  copies_[value.id()].push_back({tensor, std::move(order)});
}

Order Orders::order_of(Value value) const {
  return value.constant() != nullptr ? row_major(value.shape().size()) : copies_.at(value.id()).front().order;
}

TensorId Orders::read(Value value, const Order& order) {
  std::vector<Copy>& copies = copies_[value.id()];
  for (const Copy& copy : copies) {
    if (copy.order == order) return copy.tensor;
  }
  const TensorId tensor =
      value.constant() != nullptr
          ? blob_.constant(value.constant()->transposed(order), permuted(value.shape(), order))
          : blob_.transposed(copies.front().tensor, permuted(inverse(copies.front().order), order));
  copies.push_back({tensor, order});
  return tensor;
}

TensorId Orders::read(Value value, const Order& order, const Shape& shape) {
  if (value.constant() != nullptr && shape != permuted(value.shape(), order))
    return blob_.constant(value.constant()->transposed(order), shape);
  return blob_.reshaped(read(value, order), shape);
}

TensorId Orders::read_operand(Value value, const Order& order) {
  Shape shape = value.shape();
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  return read(value, xnnpack::operand_order(order, value.rank()), permuted(shape, order));
}

}  // namespace ferrule::xnnpack_export
