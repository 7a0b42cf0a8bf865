#include <algorithm>

#include "export/coreml/table.h"

namespace ferrule::coreml {
namespace {

bool is_fixed_padding(const Size& amount) { return amount.is_constant() && amount.constant() >= 0; }

Shape each_window(const std::vector<ir::Window>& windows, int64_t ir::Window::*field) {
  Shape values;
  for (const ir::Window& window : windows) values.emplace_back(window.*field);
  return values;
}

/// `padding` has the amounts before and after each spatial axis.
edge::GivenKeywords convolution_arguments(const ir::Conv& op, Value x, Value weights, Value bias,
                                          const Shape& padding) {
  return {{"x", x},
          {"weight", weights},
          {"bias", bias},
          {"strides", each_window(op.windows, &ir::Window::stride)},
          {"dilations", each_window(op.windows, &ir::Window::dilation)},
          {"pad_type", "custom"},
          {"pad", padding},
          {"groups", op.groups}};
}

/// The same taps, with zeros in the gaps between them.
Value without_dilation(const Site& s, ir::Conv op) {
  constexpr int64_t kLongestSpan = 1 << 20;
  Value weights = s.input(1);
  for (size_t i = 0; i < op.windows.size(); ++i) {
    ir::Window& window = op.windows[i];
    if (window.span() > kLongestSpan)
      unsupported("Core ML dilates only constant weights, and these would spread over {} taps",
                  window.span());
    Integers taps(static_cast<size_t>(window.span()), window.size);
    for (int64_t tap = 0; tap < window.size; ++tap) taps[static_cast<size_t>(tap * window.dilation)] = tap;
    Shape after(weights.shape().size());
    after[i + 2] = 1;
    weights = gather(pad(weights, Shape(after.size()), after),
                     s.builder().constant(ir::Tensor::from_integers(taps, {window.span()})),
                     static_cast<int64_t>(i) + 2);
    window.size = window.span();
    window.dilation = 1;
  }
  return conv(s.input(0), weights, s.input(2), op);
}

Value forward_convolution(const Site& s, const ir::Conv& op) {
  const Value x = s.input(0);
  if (s.input(1).constant() == nullptr &&
      std::ranges::any_of(op.windows, [](const ir::Window& window) { return window.dilation > 1; }))
    return without_dilation(s, op);
  Shape shape = s.type().shape;
  Shape before(shape.size());
  Shape after(shape.size());
  Shape padding;
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    const ir::Window& window = op.windows[axis - 2];
    // A stream may ask for no output. The one that it gets instead is cut off.
    if (window.count) shape[axis] = max(shape[axis], 1);
    before[axis] = window.pad_before;
    after[axis] = window.count ? edge::padding_after(window, x.shape()[axis], shape[axis]) : window.pad_after;
    for (Size* amount : {&before[axis], &after[axis]})
      padding.push_back(is_fixed_padding(*amount) ? std::exchange(*amount, 0) : 0);
  }
  return call(
      s, {x.dtype(), shape}, "conv",
      convolution_arguments(op, edge::pad_or_crop(x, before, after), s.input(1), s.input(2), padding));
}

/// MIL's own takes only constant weights. This spreads the input out with zeros, and turns the taps round.
Value transposed_as_forward(const Site& s, ir::Conv op) {
  Value x = s.input(0);
  Value weights = s.input(1);
  for (int axis = 2; axis < x.rank(); ++axis) {
    ir::Window& window = op.windows[static_cast<size_t>(axis - 2)];
    Shape spread = x.shape();
    Size& extent = spread[static_cast<size_t>(axis)];
    extent = extent * window.stride;
    Shape after(spread.size() + 1);
    after[static_cast<size_t>(axis) + 1] = window.stride - 1;
    x = reshape(pad(unsqueeze(x, {axis + 1}), Shape(after.size()), after), spread);
    weights = edge::flipped(s, weights, axis);
    window = {window.size, 1, window.dilation, window.span() - 1 - window.pad_before};
    window.pad_after = edge::padding_after(window, extent, s.node().output().extent(axis));
  }
  op.transposed = false;
  return conv(x, weights, s.input(2), op);
}

Value transposed_convolution(const Site& s, const ir::Conv& op) {
  if (s.input(1).constant() == nullptr) return transposed_as_forward(s, op);
  Shape shape = s.type().shape;
  Shape filler(shape.size());
  Shape before(shape.size());
  Shape after(shape.size());
  Shape cropping;
  bool is_direct = true;
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    const ir::Window& window = op.windows[axis - 2];
    const auto [added, whole] = edge::UncroppedAxis(window, s.input(0).shape()[axis]);
    filler[axis] = added;
    const Size rest = whole - window.pad_before - shape[axis];
    if (is_fixed_padding(window.pad_before) && is_fixed_padding(rest)) {
      cropping.insert(cropping.end(), {window.pad_before, rest});
      continue;
    }
    is_direct = false;
    cropping.insert(cropping.end(), {0, 0});
    before[axis] = -window.pad_before;
    after[axis] = -rest;
    shape[axis] = whole;
  }
  const Value bias = s.input(2);
  edge::GivenKeywords arguments = convolution_arguments(op, pad(s.input(0), Shape(shape.size()), filler),
                                                        edge::transposed_weights(s.input(1), op.groups),
                                                        is_direct ? bias : Value(), cropping);
  if (constant_extents(shape)) arguments.emplace_back("output_shape", shape);
  const Value y =
      edge::pad_or_crop(call(s, {s.type().dtype, shape}, "conv_transpose", arguments), before, after);
  return bias && !is_direct ? y + with_trailing_axes(bias, y.rank() - 1) : y;
}

Values conv_row(const Site& s) {
  const auto& op = s.op<ir::Conv>();
  if (!is_float(s.type().dtype)) return s.computed_as(DType::kFloat32);
  if (const Value bias = s.input(2); bias && bias.constant() == nullptr)
    return {conv(s.input(0), s.input(1), {}, op) + with_trailing_axes(bias, s.input(0).rank() - 1)};
  return {op.transposed ? transposed_convolution(s, op) : forward_convolution(s, op)};
}

/// Nothing if MIL's pools cannot have these windows.
Shape pool_padding(const Site& s, const ir::Pool& op) {
  Shape padding;
  for (size_t i = 0; i < op.windows.size(); ++i) {
    const ir::Window& window = op.windows[i];
    Size after = window.pad_after;
    if (op.round_up)
      after = max(after, edge::padding_after(window, s.input(0).shape()[i + 2], s.type().shape[i + 2]));
    if (window.count || window.dilation != 1 ||
        (op.kind == PoolKind::kAverageWithPad && after != window.pad_after))
      return {};
    for (const Size& amount : {window.pad_before, after}) {
      if (!is_fixed_padding(amount) || amount.constant() >= window.size) return {};
      padding.push_back(amount);
    }
  }
  return padding;
}

Values pool_row(const Site& s) {
  const auto& op = s.op<ir::Pool>();
  const Shape padding = pool_padding(s, op);
  if (padding.empty() || op.with_places || !is_float(s.type().dtype)) return edge::pool_by_formula(s);
  edge::GivenKeywords arguments{{"x", s.input(0)},
                                {"kernel_sizes", each_window(op.windows, &ir::Window::size)},
                                {"strides", each_window(op.windows, &ir::Window::stride)},
                                {"pad_type", "custom"},
                                {"pad", padding},
                                {"ceil_mode", false}};
  if (op.kind == PoolKind::kMax) return becomes(s, "max_pool", arguments);
  arguments.emplace_back("exclude_padding_from_average", op.kind == PoolKind::kAverage);
  return becomes(s, "avg_pool", arguments);
}

constexpr Row kWindowTable[] = {{"conv", conv_row}, {"pool", pool_row}};

}  // namespace

constexpr std::span<const Row> kWindowRows = kWindowTable;

}  // namespace ferrule::coreml
