#include <algorithm>

#include "export/aten/table.h"

namespace ferrule::edge {
namespace {

/// What aten::convolution takes for the spatial axes. Its padding is fixed, and the same on both sides.
struct Geometry {
  Integers stride;
  Integers padding;
  Integers dilation;
  Integers output_padding;

  explicit Geometry(const ir::Conv& op) : padding(op.windows.size()), output_padding(op.windows.size()) {
    for (const ir::Window& window : op.windows) {
      stride.push_back(window.stride);
      dilation.push_back(window.dilation);
    }
  }

  Value call(const Site& s, const Shape& shape, Value x, Value weights, Value bias) const {
    const auto& op = s.op<ir::Conv>();
    return s.call({x.dtype(), shape}, "aten::convolution",
                  {x, weights, bias, stride, padding, dilation, op.transposed, output_padding, op.groups});
  }
};

Value forward_convolution(const Site& s, const ir::Conv& op) {
  const Value x = s.input(0);
  Geometry geometry(op);
  Shape shape = s.type().shape;
  Shape before(shape.size());
  Shape after(shape.size());
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    const ir::Window& window = op.windows[axis - 2];
    // A stream may ask for no output, which torch refuses. The one that it gives instead is cut off.
    if (window.count) shape[axis] = max(shape[axis], 1);
    before[axis] = window.pad_before;
    after[axis] = window.count ? padding_after(window, x.shape()[axis], shape[axis]) : window.pad_after;
    if (!before[axis].is_constant() || !after[axis].is_constant()) continue;
    const int64_t shared = std::max<int64_t>(std::min(before[axis].constant(), after[axis].constant()), 0);
    geometry.padding[axis - 2] = shared;
    before[axis] = before[axis] - shared;
    after[axis] = after[axis] - shared;
  }
  return geometry.call(s, shape, pad_or_crop(x, before, after), s.input(1), s.input(2));
}

Value transposed_convolution(const Site& s, const ir::Conv& op) {
  const Value bias = s.input(2);
  Geometry geometry(op);
  Shape shape = s.type().shape;
  Shape filler(shape.size());
  Shape before(shape.size());
  Shape after(shape.size());
  bool is_direct = true;
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    const ir::Window& window = op.windows[axis - 2];
    const auto [added, whole] = UncroppedAxis(window, s.input(0).shape()[axis]);
    filler[axis] = added;
    const Size& crop = window.pad_before;
    const Size extra = shape[axis] - (whole - 2 * crop);
    if (crop.is_constant() && crop.constant() >= 0 && extra.is_constant() && extra.constant() >= 0 &&
        extra.constant() < window.stride) {
      geometry.padding[axis - 2] = crop.constant();
      geometry.output_padding[axis - 2] = extra.constant();
      continue;
    }
    is_direct = false;
    before[axis] = -crop;
    after[axis] = shape[axis] + crop - whole;
    shape[axis] = whole;
  }
  const Value x = pad(s.input(0), Shape(shape.size()), filler);
  const Value weights = transposed_weights(s.input(1), op.groups);
  if (is_direct) return geometry.call(s, shape, x, weights, bias);
  const Value y = pad_or_crop(geometry.call(s, shape, x, weights, {}), before, after);
  return bias ? y + with_trailing_axes(bias, y.rank() - 1) : y;
}

/// One of three axes as one of two: the first axis's taps join the channels, and its outputs the batch.
Value as_planar(const Site& s, ir::Conv op) {
  ir::Builder& builder = s.builder();
  const Value x = s.input(0);
  const Value weights = s.input(1);
  const ir::Window window = op.windows.front();
  const Size& count = s.type().shape[2];
  const Value depth = size_scalar(builder, x.extent(2));
  Value taps = tap_positions(builder, window, count);
  if (op.transposed) {
    const Value offset = positions(builder, count, 0, 2) + size_scalar(builder, window.pad_before) -
                         iota(builder, window.size) * window.dilation;
    taps = where(equals(binary(BinaryKind::kRem, offset, window.stride), 0), offset / window.stride, -1);
  }
  // Taps outside the input read a slab of zeros after it.
  const Value picked =
      gather(pad(x, Shape(5), {0, 0, 1, 0, 0}), where((taps >= 0) & (taps < depth), taps, depth), 2);
  const Value planes = reshape(move_axis(picked, 2, 1),
                               join({x.extent(0) * count, x.extent(1) * window.size}, extents(x, 3, 5)));
  op.windows.erase(op.windows.begin());
  const Shape filters = join({weights.extent(0), weights.extent(1) * window.size}, extents(weights, 3, 5));
  const Value y = conv(planes, reshape(weights, filters), s.input(2), op);
  return move_axis(reshape(y, join({x.extent(0), count}, extents(y, 1, 4))), 1, 2);
}

Values conv_row(const Site& s) {
  const auto& op = s.op<ir::Conv>();
  if (!is_float(s.type().dtype)) return s.computed_as(DType::kFloat64);
  if (s.portable_only() && op.windows.size() == 3) return {as_planar(s, op)};
  return {op.transposed ? transposed_convolution(s, op) : forward_convolution(s, op)};
}

constexpr Row kConvolutionTable[] = {{"conv", conv_row}};

}  // namespace

Value transposed_weights(Value weights, int64_t groups) {
  const Size outputs = floor_div(weights.extent(0), groups);
  const Shape taps = extents(weights, 2, weights.rank());
  const Value grouped = reshape(weights, join({groups, outputs, weights.extent(1)}, taps));
  return reshape(move_axis(grouped, 1, 2), join({groups * weights.extent(1), outputs}, taps));
}

constexpr std::span<const Row> kConvolutionRows = kConvolutionTable;

}  // namespace ferrule::edge
