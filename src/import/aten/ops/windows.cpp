#include "import/aten/ops/windows.h"

#include <limits>

namespace ferrule::aten {

Integers window_list(Call& c, std::string_view name, size_t axes, int64_t least) {
  Integers values = c.sizes(name).empty() ? Integers(axes, least) : c.integers(name, axes);
  for (const int64_t value : values) {
    if (value < least || value > std::numeric_limits<int32_t>::max()) fail("{} cannot hold {}", name, value);
  }
  return values;
}

std::vector<ir::Window> read_windows(Call& c, const Integers& sizes, const Integers& strides) {
  const size_t axes = sizes.size();
  const bool is_named = c.item("padding").as<std::string>() != nullptr;
  const std::string mode = c.text("padding");
  if (is_named && mode != "valid" && mode != "same")
    fail(R"(padding must be "valid" or "same", not {})", in_quotes(mode));
  const Integers dilations = window_list(c, "dilation", axes, 1);
  const Integers pads = is_named ? Integers(axes) : window_list(c, "padding", axes, 0);
  std::vector<ir::Window> windows;
  for (size_t i = 0; i < axes; ++i) {
    ir::Window window{sizes[i], strides[i], dilations[i], pads[i], pads[i]};
    if (mode == "same") {
      if (window.stride != 1) fail(R"(the padding "same" needs a stride of 1, not {})", window.stride);
      window.pad_before = (window.span() - 1) / 2;
      window.pad_after = window.span() / 2;
    }
    windows.push_back(window);
  }
  return windows;
}

Value with_batch(Value x, size_t axes) {
  if (x.shape().size() == axes + 1) return unsqueeze(x, {0});
  if (x.shape().size() != axes + 2)
    fail("the input must have rank {} or {}, but the shape is {}", axes + 1, axes + 2, to_string(x.shape()));
  return x;
}

Value batched_like(Value y, Value input) { return y.rank() > input.rank() ? squeeze(y, {0}) : y; }

}  // namespace ferrule::aten
