#pragma once

#include <vector>

#include "executorch/headers.h"
#include "executorch/xnnpack_generated.h"
#include "ir/ops/elementwise.h"
#include "ir/size.h"
#include "ir/tensor.h"

namespace ferrule::xnnpack_export {

namespace xnn = pte::xnn;

using TensorId = uint32_t;

/// Collects the float32 tensors and the nodes of one blob of ExecuTorch's XNNPACK delegate.
class BlobWriter {
 public:
  /// A call takes the inputs, and then the outputs, in the order in which they are added.
  TensorId add_input(const ir::Shape& shape);
  void add_output(TensorId tensor);

  TensorId tensor(const ir::Shape& shape);
  /// The elements of `values`, row-major, in `shape`.
  TensorId constant(const ir::Tensor& values, const ir::Shape& shape);
  ir::Shape shape(TensorId tensor) const { return tensors_[tensor].shape; }

  /// For a node's table, which add() then takes.
  flatbuffers::FlatBufferBuilder& tables() { return builder_; }
  template <class Table>
  void add(xnn::AnyNode kind, flatbuffers::Offset<Table> table, flatbuffers::Offset<xnn::Limits> limits = 0) {
    nodes_.push_back(xnn::CreateNode(builder_, kind, table.Union(), 0, limits));
  }
  /// A convolution or a pool that gives `y`, which it clamps if there is a `clamp`.
  template <class Table>
  void add_windowed(xnn::AnyNode kind, flatbuffers::Offset<Table> table, TensorId y,
                    const ir::Function* clamp) {
    tensors_[y].is_windowed = true;
    add(kind, table, clamp != nullptr ? xnn::CreateLimits(builder_, clamp->alpha, clamp->beta) : 0);
  }

  TensorId unary(xnn::AnyNode kind, TensorId x, const ir::Shape& shape);
  TensorId binary(xnn::AnyNode kind, TensorId a, TensorId b, const ir::Shape& shape, uint32_t flags = 0);
  /// min(max(x, low), high).
  TensorId clamped(TensorId x, float low, float high);
  /// The shape must pass can_reshape_to(), unless it is the tensor's own, however that is written.
  TensorId reshaped(TensorId x, const ir::Shape& shape);
  TensorId transposed(TensorId x, const std::vector<int>& order);

  std::vector<std::byte> finish() &&;

 private:
  struct Entry {
    ir::Shape shape;
    uint32_t constant = 0;
    uint32_t argument = xnn::kNoValue;
    uint32_t flags = 0;
    /// Whether a convolution or a pool gives it, but for moves.
    bool is_windowed = false;
  };

  /// For the same elements, elsewhere.
  TensorId moved(TensorId x, const ir::Shape& shape);
  void pass_as_argument(TensorId tensor, uint32_t flag);

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Entry> tensors_;
  std::vector<flatbuffers::Offset<xnn::Node>> nodes_;
  std::vector<TensorId> inputs_;
  std::vector<TensorId> outputs_;
  std::vector<ir::Tensor> constants_;
};

/// XNNPACK works out at most one extent of a reshape, and the others are fixed in the blob.
bool can_reshape_to(const ir::Shape& shape);

/// With 0 for those that are not constant, as reshapes and slices take them.
std::vector<uint32_t> fixed_extents(const ir::Shape& shape);

}  // namespace ferrule::xnnpack_export
