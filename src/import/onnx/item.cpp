#include "import/onnx/item.h"

#include "import/onnx/sequence.h"

namespace ferrule::onnx {

Item::Item(Sequence value) : sequence(std::make_shared<const Sequence>(std::move(value))) {}

Value Item::as_tensor(std::string_view what) const {
  if (!tensor) fail("{} must be a tensor, not {}", what, kind());
  return tensor;
}

const Sequence& Item::as_sequence(std::string_view what) const {
  if (!sequence) fail("{} must be a sequence, not {}", what, kind());
  return *sequence;
}

std::string_view Item::kind() const {
  if (tensor) return "a tensor";
  return sequence ? "a sequence" : "an empty optional";
}

}  // namespace ferrule::onnx
