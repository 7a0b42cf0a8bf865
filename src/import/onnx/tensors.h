#pragma once

#include <memory>
#include <string_view>

#include "import/onnx/external_data.h"
#include "import/onnx/model.h"
#include "ir/builder.h"

namespace ferrule::onnx {

/// Decodes a model's tensors. Those that the file stores as plain bytes stay views of it.
class TensorReader {
 public:
  explicit TensorReader(const SourceFile& file) : owner_(file.owner), external_(file.path) {}

  ir::Tensor read(const TensorDef& tensor);
  /// As a constant. This also takes integers of 2 and 4 bits, which stay packed until a call unpacks them.
  ir::Value build(ir::Builder& builder, const TensorDef& tensor);

 private:
  ir::Tensor read_dense(std::string_view message);
  ir::Value build_dense(ir::Builder& builder, std::string_view message);
  ir::Tensor read_sparse(std::string_view message);

  std::shared_ptr<const void> owner_;
  ExternalData external_;
};

}  // namespace ferrule::onnx
