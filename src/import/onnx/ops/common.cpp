#include "import/onnx/ops/common.h"

namespace ferrule::onnx {

std::optional<Integers> axes_of(Node& n, size_t input, int64_t input_since) {
  if (n.opset() < input_since) {
    Integers axes = n.integers("axes");
    return axes.empty() ? std::nullopt : std::optional(std::move(axes));
  }
  const Value axes = n.optional_input(input);
  return axes ? std::optional(constant_integers(axes, "the axes")) : std::nullopt;
}

}  // namespace ferrule::onnx
