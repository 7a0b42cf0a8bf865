#pragma once

#include <vector>

#include "backends/xnnpack/blob.h"
#include "compile/size_list.h"
#include "ir/tensor.h"

namespace ferrule::xnnpack {

/// Collects a blob's tensors, nodes and data. Tensors are known by their numbers.
class BlobBuilder {
 public:
  /// The inputs are tensors 0 and on, whose shapes come later.
  explicit BlobBuilder(size_t input_count);

  void set_shape(int tensor, const ir::Shape& shape);
  const ir::Shape& shape(int tensor) const { return shapes_[static_cast<size_t>(tensor)]; }
  int size(const ir::Size& size) { return sizes_.add(size); }

  /// The elements of `values`, row-major, in `shape`.
  int constant(const ir::Tensor& values, const ir::Shape& shape);
  int filled(float value, const ir::Shape& shape);

  /// Returns its output. `attributes` gives the node's other fields.
  int add(blob::Kind kind, std::vector<int> inputs, const ir::Shape& shape, blob::NodeT attributes = {});
  /// The same elements in another shape.
  int reshaped(int tensor, const ir::Shape& shape);
  bool is_made_by(int tensor, blob::Kind kind) const;

  void add_output(int tensor) { subgraph_.outputs.push_back(tensor); }
  std::vector<std::byte> finish(const std::vector<std::byte>& cpu_form, std::vector<int> cpu_form_weights);

 private:
  int new_tensor(const ir::Shape& shape);
  /// Its offset. The bytes start as zeros.
  int64_t reserve_data(int64_t bytes);

  blob::SubgraphT subgraph_;
  SizeList sizes_;
  std::vector<ir::Shape> shapes_;
  /// By tensor: its node, or null.
  std::vector<const blob::NodeT*> producers_;
  /// By tensor: those that reshaped() has made of it.
  std::vector<std::vector<int>> reshapes_;
  std::vector<std::byte> data_;
};

}  // namespace ferrule::xnnpack
