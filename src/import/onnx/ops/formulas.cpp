#include "import/onnx/ops/formulas.h"

#include <limits>

#include "import/onnx/ops/windows.h"

namespace ferrule::onnx {

int64_t positive_integer(Node& n, std::string_view name, std::optional<int64_t> fallback) {
  const int64_t value = fallback ? n.integer(name, *fallback) : n.integer(name);
  if (value < 1 || value > std::numeric_limits<int32_t>::max()) fail("{} cannot be {}", name, value);
  return value;
}

Shape window_counts(Node& n, const Shape& image, const Shape& kernel) {
  const size_t axes = image.size();
  const Integers strides = window_list(n, "strides", axes, 1);
  const Integers dilations = window_list(n, "dilations", axes, 1);
  const Integers pads = window_list(n, "pads", 2 * axes, 0);
  Shape counts;
  for (size_t i = 0; i < axes; ++i) {
    const Size padded = image[i] + pads[i] + pads[axes + i];
    const Size span = (kernel[i] - 1) * dilations[i] + 1;
    n.builder().require_nonnegative(kernel[i] - 1, "a window cannot have size {}", {kernel[i]});
    n.builder().require_nonnegative(padded - span, "a window of {} does not fit into {}", {span, padded});
    counts.push_back(floor_div(padded - span, strides[i]) + 1);
  }
  return counts;
}

}  // namespace ferrule::onnx
