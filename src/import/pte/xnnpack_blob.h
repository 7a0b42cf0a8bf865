// A blob of ExecuTorch's XNNPACK delegate, verified.
#pragma once

#include <map>

#include "executorch/xnnpack_generated.h"
#include "import/pte/container.h"

namespace ferrule::pte {

class XnnpackBlob {
 public:
  struct Entry {
    const xnn::Tensor* tensor = nullptr;
    /// Null unless it is quantised.
    const xnn::QuantisedTensor* quantised = nullptr;
  };

  explicit XnnpackBlob(const Bytes& blob);

  const xnn::Graph& graph() const { return *graph_; }
  const std::vector<const xnn::Tensor*>& inputs() const { return inputs_; }
  const std::vector<const xnn::Tensor*>& outputs() const { return outputs_; }
  /// Fails if no value has the id.
  const Entry& value(uint32_t id) const;
  Bytes constant(uint32_t index, Container& container) const;

 private:
  Bytes flatbuffer_;
  /// Nothing for a blob with no header, whose constants are in its FlatBuffer.
  std::optional<Bytes> constants_;
  const xnn::Graph* graph_ = nullptr;
  std::map<uint32_t, Entry> values_;
  std::vector<const xnn::Tensor*> inputs_;
  std::vector<const xnn::Tensor*> outputs_;
};

}  // namespace ferrule::pte
