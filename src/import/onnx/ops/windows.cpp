#include "import/onnx/ops/windows.h"

#include <limits>

namespace ferrule::onnx {

AutoPad auto_pad_of(Node& n) {
  return n.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::kExplicit},
                                        {"VALID", AutoPad::kValid},
                                        {"SAME_UPPER", AutoPad::kSameUpper},
                                        {"SAME_LOWER", AutoPad::kSameLower}});
}

Integers window_list(Node& n, std::string_view name, size_t count, int64_t least) {
  Integers values = n.integers(name);
  if (values.empty()) values.assign(count, least);
  if (values.size() != count) fail("{} has {} entries, but the input needs {}", name, values.size(), count);
  for (const int64_t value : values) {
    if (value < least || value > std::numeric_limits<int32_t>::max()) fail("{} cannot hold {}", name, value);
  }
  return values;
}

std::vector<ir::Window> read_windows(Node& n, const Integers& sizes) {
  const size_t count = sizes.size();
  const Integers strides = window_list(n, "strides", count, 1);
  const Integers dilations = window_list(n, "dilations", count, 1);
  Integers pads = window_list(n, "pads", 2 * count, 0);
  if (auto_pad_of(n) != AutoPad::kExplicit) pads.assign(2 * count, 0);
  std::vector<ir::Window> windows;
  for (size_t i = 0; i < count; ++i)
    windows.push_back({sizes[i], strides[i], dilations[i], pads[i], pads[count + i]});
  return windows;
}

std::vector<ir::Window> sliding_windows(Node& n, Value x, const Integers& sizes) {
  std::vector<ir::Window> windows = read_windows(n, sizes);
  const AutoPad mode = auto_pad_of(n);
  if (mode != AutoPad::kSameUpper && mode != AutoPad::kSameLower) return windows;
  for (size_t i = 0; i < windows.size(); ++i) {
    ir::Window& window = windows[i];
    const Size& extent = x.shape()[2 + i];
    // This is negative only if a window is shorter than its stride, and then the input's tail is left unread.
    const Size total = (ceil_div(extent, window.stride) - 1) * window.stride + window.span() - extent;
    const Size added = window.span() >= window.stride ? total : max(total, 0);
    window.pad_before = mode == AutoPad::kSameUpper ? floor_div(added, 2) : ceil_div(added, 2);
    window.pad_after = added - window.pad_before;
  }
  return windows;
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
