#include "import/common/layers.h"
#include "import/onnx/ops/common.h"
#include "import/onnx/ops/windows.h"
#include "ir/ops/windows.h"

namespace ferrule::onnx {
namespace {

Integers kernel_sizes(Node& n, Value x, Value weights) {
  require_least_rank(x, 3, "the input");
  require_rank(weights, x.rank(), "the weights");
  const Shape stored = extents(weights, 2, weights.rank());
  if (n.integers("kernel_shape").empty()) {
    if (std::optional<Integers> sizes = constant_extents(stored)) return std::move(*sizes);
    unsupported("the kernel's size must be known when compiling, but is {}: fix it with --shape",
                to_string(stored));
  }
  Integers sizes = window_list(n, "kernel_shape", stored.size(), 1);
  for (size_t i = 0; i < sizes.size(); ++i) {
    n.builder().require_equal(sizes[i], stored[i], "kernel_shape holds {}, but the weights have {}");
  }
  return sizes;
}

int64_t group_count(Node& n) {
  const int64_t groups = n.integer("group", 1);
  if (groups < 1) fail("there cannot be {} groups", groups);
  return groups;
}

Value conv_op(Node& n) {
  const Value x = n.input(0);
  const Value weights = n.input(1);
  return conv(x, weights, n.optional_input(2), read_conv(n, x, weights));
}

/// The output's spatial extents, if the node asks for certain ones; else empty.
Shape requested_extents(Node& n, Value x, const std::vector<ir::Window>& windows) {
  Shape requested = ir::to_shape(n.integers("output_shape"));
  // Some exporters include the batch and the channels.
  if (requested.size() == x.shape().size()) requested.erase(requested.begin(), requested.begin() + 2);
  if (!requested.empty() && requested.size() != windows.size()) {
    fail("output_shape has {} entries, but the input needs {}", requested.size(), windows.size());
  }
  const AutoPad mode = auto_pad_of(n);
  if (requested.empty() && (mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower)) {
    for (size_t i = 0; i < windows.size(); ++i) requested.push_back(x.shape()[2 + i] * windows[i].stride);
  }
  return requested;
}

Value conv_transpose(Node& n) {
  const Value x = n.input(0);
  const Value weights = n.input(1);
  ir::Conv attributes;
  attributes.transposed = true;
  attributes.groups = group_count(n);
  attributes.windows = read_windows(n, kernel_sizes(n, x, weights));
  const Integers extra = window_list(n, "output_padding", attributes.windows.size(), 0);
  const Shape requested = requested_extents(n, x, attributes.windows);
  for (size_t i = 0; i < extra.size(); ++i) {
    ir::Window& window = attributes.windows[i];
    if (!requested.empty()) {
      // An output longer than the taps reach grows at its end alone.
      const Size total = (x.shape()[2 + i] - 1) * window.stride + window.span() + extra[i] - requested[i];
      const Size cropped = max(total, 0);
      window.pad_before =
          auto_pad_of(n) == AutoPad::kSameUpper ? floor_div(cropped, 2) : ceil_div(cropped, 2);
      window.pad_after = total - window.pad_before;
    }
    window.pad_after = window.pad_after - extra[i];
  }
  return conv(x, outputs_first(weights, attributes.groups), n.optional_input(2), attributes);
}

constexpr Operator kConvolutionsRows[] = {
    {"Conv", 1, conv_op},
    {"ConvTranspose", 1, conv_transpose},
};

}  // namespace

extern constexpr Family kConvolutionsFamily{"Convolutions", kConvolutionsRows};

ir::Conv read_conv(Node& n, Value x, Value weights) {
  ir::Conv attributes;
  attributes.windows = sliding_windows(n, x, kernel_sizes(n, x, weights));
  attributes.groups = group_count(n);
  return attributes;
}

}  // namespace ferrule::onnx
