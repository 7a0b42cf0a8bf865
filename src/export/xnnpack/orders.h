// XNNPACK's tensors are dense, so a layout is an order of a value's axes, and the tensor has its extents in
// that order.
#pragma once

#include <map>
#include <vector>

#include "export/xnnpack/blob_writer.h"
#include "ir/graph.h"
#include "ir/strides.h"

namespace ferrule::xnnpack_export {

/// Knows which tensors hold each value, and transposes one where a node needs another order.
class Orders {
 public:
  explicit Orders(BlobWriter& blob) : blob_(blob) {}

  void hold(ir::Value value, TensorId tensor, ir::Order order);
  /// The one that it was made in.
  ir::Order order_of(ir::Value value) const;

  TensorId read(ir::Value value, const ir::Order& order);
  TensorId read(ir::Value value) { return read(value, ir::row_major(value.shape().size())); }
  /// The elements in `order`, in a shape that BlobWriter::reshaped() takes.
  TensorId read(ir::Value value, const ir::Order& order, const ir::Shape& shape);
  /// With leading axes of extent 1 added, so that it has as many as `order`.
  TensorId read_operand(ir::Value value, const ir::Order& order);

 private:
  struct Copy {
    TensorId tensor;
    ir::Order order;
  };

  BlobWriter& blob_;
  /// By value. The first is where it was made.
  std::map<size_t, std::vector<Copy>> copies_;
};

}  // namespace ferrule::xnnpack_export
