#include "ir/ops/windows.h"

#include "ir/ops.h"

namespace ferrule::ir {
namespace {

constexpr size_t kMaxSpatialAxes = 3;
constexpr int64_t kMaxWindow = int64_t{1} << 30;

std::string describe(const std::vector<Window>& windows) {
  std::string text;
  for (const Window& window : windows)
    text += fmt::format(" (size={} stride={} dilation={})", window.size, window.stride, window.dilation);
  return text;
}

Shape window_sizes(const std::vector<Window>& windows) {
  Shape sizes;
  for (const Window& window : windows)
    sizes.insert(sizes.end(), {window.pad_before, window.pad_after, window.count.value_or(-1)});
  return sizes;
}

void check_windows(Value x, const std::vector<Window>& windows) {
  require_number(x);
  if (windows.empty() || x.shape().size() != windows.size() + 2) {
    fail("the input has shape {}, but a window over {} axes needs a batch, channels and those axes",
         to_string(x.shape()), windows.size());
  }
  if (windows.size() > kMaxSpatialAxes)
    unsupported("a window may slide over up to {} axes, not {}", kMaxSpatialAxes, windows.size());
  for (const Window& window : windows) {
    for (const int64_t number : {window.size, window.stride, window.dilation}) {
      if (number < 1 || number > kMaxWindow)
        fail("a window's size, stride and dilation must be 1 to {}, not {}", kMaxWindow, number);
    }
  }
}

/// How far a window can slide.
Size room(const Size& extent, const Window& window) {
  return extent + window.pad_before + window.pad_after - window.span();
}

Size tap_count(const std::vector<Window>& windows) {
  Size count = 1;
  for (const Window& window : windows) count = count * window.size;
  return count;
}

void link_windows(AxisMap& map, const std::vector<Window>& windows) {
  int axis = 2;
  for (const Window& window : windows) {
    map.push_back({0, axis, axis, AxisLink::Kind::kWindowed, window});
    ++axis;
  }
}

constexpr std::string_view kTooShort =
    "an axis of size {} is too short, with its padding, for a window that spans {}";

}  // namespace

std::string Conv::attributes() const {
  return fmt::format("groups={}{}{}", groups, transposed ? " transposed" : "", describe(windows));
}

Shape Conv::sizes() const { return window_sizes(windows); }

std::vector<Type> Conv::infer(const Values& inputs, Builder& builder) const {
  const Value x = inputs[0];
  const Value weights = inputs[1];
  require_same_dtype(inputs);
  check_windows(x, windows);
  if (weights.rank() != x.rank())
    fail("the input has shape {}, but the weights {}", to_string(x.shape()), to_string(weights.shape()));
  if (groups < 1 || groups > kMaxWindow) fail("there cannot be {} groups", groups);
  const Size& outputs = weights.extent(0);
  builder.require_equal(x.extent(1), weights.extent(1) * groups,
                        "the input has {} channels, but the weights expect {}");
  builder.require(equal(floor_div(outputs, groups) * groups, outputs),
                  "{} output channels do not divide into {} groups", {outputs, groups});
  if (const Value bias = inputs[2]) {
    if (bias.rank() != 1) fail("the bias must be a vector, not of shape {}", to_string(bias.shape()));
    builder.require_equal(bias.extent(0), outputs, "the bias has {} elements for {} output channels");
  }

  Shape shape{x.extent(0), outputs};
  for (const Window& window : windows) {
    const Size& extent = x.shape()[shape.size()];
    builder.require_equal(weights.shape()[shape.size()], window.size,
                          "the weights have size {} where the window has {}");
    if (window.count) {
      shape.push_back(*window.count);
    } else if (transposed) {
      shape.push_back((extent - 1) * window.stride + window.span() - window.pad_before - window.pad_after);
      builder.require_nonnegative(shape.back(), "the padding leaves an output of size {}", {shape.back()});
    } else {
      builder.require_nonnegative(room(extent, window), kTooShort, {extent, window.span()});
      shape.push_back(floor_div(room(extent, window), window.stride) + 1);
    }
  }
  return {{x.dtype(), shape}};
}

AxisMap Conv::axes(const Node& /*node*/) const {
  AxisMap map{{0, 0, 0}, {0, 1, -1, AxisLink::Kind::kReduced}};
  if (!transposed) link_windows(map, windows);
  return map;
}

Size Conv::flops(const Node& node) const {
  Shape positions = (transposed ? node.input(0) : node.output()).shape();
  positions[1] = 1;
  return 2 * product(positions) * product(node.input(1).shape());
}

std::string Pool::attributes() const {
  constexpr const char* kNames[] = {"max", "average", "average_with_pad"};
  return fmt::format("{}{}{}{}", kNames[static_cast<size_t>(kind)], round_up ? " round_up" : "",
                     with_places ? " places" : "", describe(windows));
}

Shape Pool::sizes() const { return window_sizes(windows); }

std::vector<Type> Pool::infer(const Values& inputs, Builder& builder) const {
  const Value x = inputs[0];
  check_windows(x, windows);
  Shape shape{x.extent(0), x.extent(1)};
  for (const Window& window : windows) {
    const Size& extent = x.shape()[shape.size()];
    Size count = floor_div(room(extent, window), window.stride) + 1;
    if (round_up && window.stride > 1) {
      count = builder.min(ceil_div(room(extent, window), window.stride) + 1,
                          ceil_div(extent + window.pad_before, window.stride));
    }
    count = window.count.value_or(count);
    builder.require_nonnegative(count, kTooShort, {extent, window.span()});
    shape.push_back(count);
  }
  if (with_places) return {{x.dtype(), shape}, {DType::kInt64, shape}};
  return {{x.dtype(), shape}};
}

AxisMap Pool::axes(const Node& /*node*/) const {
  AxisMap map{{0, 0, 0}, {0, 1, 1}};
  link_windows(map, windows);
  return map;
}

Size Pool::flops(const Node& node) const { return product(node.output().shape()) * tap_count(windows); }

Value conv(Value x, Value weights, Value bias, const Conv& attributes) {
  return x.builder().add_one(attributes, {x, weights, bias});
}

Values pool(Value x, const Pool& attributes) {
  return x.builder().add(std::make_shared<Pool>(attributes), {x});
}

}  // namespace ferrule::ir
