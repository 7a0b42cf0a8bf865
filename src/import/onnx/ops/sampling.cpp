// Operators that read an image at places which are computed at run time.
#include "import/common/image_sampler.h"
#include "import/onnx/ops/formulas.h"
#include "import/onnx/ops/windows.h"
#include "ir/ops/matmul.h"

namespace ferrule::onnx {
namespace {

Value grid_sample(Node& n) {
  const Value x = n.input(0);
  const bool corners = n.flag("align_corners");
  const auto kind = n.choice<ResizeKind>("mode", {{"linear", ResizeKind::kLinear},
                                                  {"bilinear", ResizeKind::kLinear},
                                                  {"nearest", ResizeKind::kNearest},
                                                  {"cubic", ResizeKind::kCubic},
                                                  {"bicubic", ResizeKind::kCubic}});
  const auto beyond = n.choice<Beyond>(
      "padding_mode", {{"zeros", Beyond::kZeros},
                       {"border", Beyond::kBorder},
                       {"reflection", corners ? Beyond::kMirrorAtCentre : Beyond::kMirrorAtEdge}});
  Values coordinates = pixel_coordinates(x, n.input(1), corners);
  for (size_t i = 0; beyond == Beyond::kBorder && i < coordinates.size(); ++i) {
    Value& place = coordinates[i];
    const Value last = size_scalar(n.builder(), x.shape()[2 + i] - 1, place.dtype());
    const double margin = corners ? 0 : 0.5;
    place = where(place < -margin, 0, where(place > last + margin, last, place));
  }
  return sample_images(x, coordinates, kind, beyond);
}

Value affine_grid_op(Node& n) {
  // ONNX Runtime puts a lone pixel at 1.
  return affine_grid(n.input(0), sizes_in(n.input(1), "the size", kNotNegative), n.flag("align_corners"), 1);
}

/// The samples of a region along one axis. Both are [bins, samples in a bin].
struct RegionSamples {
  Value places;
  /// The samples for which it does not hold count as 0.
  Value counts;
};

/// Reads the region that two axes' samples span, and gives [C, rows, columns].
Value pool_region(const ImageSampler& sampler, Value image, const RegionSamples& rows,
                  const RegionSamples& columns, ReduceKind kind) {
  const auto down = [](Value x) { return unsqueeze(x, {1, 3}); };
  const auto across = [](Value x) { return unsqueeze(x, {0, 2}); };
  const Value samples = sampler.at(image, {down(rows.places), across(columns.places)},
                                   kind == ReduceKind::kMax ? BinaryKind::kMax : BinaryKind::kAdd);
  const Value counted = where(unsqueeze(down(rows.counts) & across(columns.counts), {4}), samples, 0);
  return move_axis(reduce(kind, counted, {2, 3}, false), 2, 0);
}

/// A count that a float holds, and at least 1.
Size sample_count(Value count) {
  return to_sizes(maximum(cast(count, DType::kInt64), 1), {1, kInt64Max}).front();
}

Value roi_align(Node& n) {
  ir::Builder& builder = n.builder();
  require_float(n.input(0));
  const Value x = widened(n.input(0));
  require_rank(x, 4, "the input");
  const Size count = n.input(1).extent(0);
  const Value boxes =
      cast(require_shape(n.input(1), {count, 4}, "the regions"), x.dtype()) * n.real("spatial_scale", 1);
  const Value images =
      checked_indices(require_shape(n.input(2), {count}, "batch_indices"), x.extent(0), "a batch index");
  const auto kind = n.choice<ReduceKind>("mode", {{"avg", ReduceKind::kMean}, {"max", ReduceKind::kMax}});
  const bool half_pixel =
      (n.opset() >= 16 || n.has("coordinate_transformation_mode")) &&
      n.choice<bool>("coordinate_transformation_mode", {{"half_pixel", true}, {"output_half_pixel", false}});
  const int64_t height = positive_integer(n, "output_height", 1);
  const int64_t width = positive_integer(n, "output_width", 1);
  const int64_t ratio = n.integer("sampling_ratio", 0) == 0 ? 0 : positive_integer(n, "sampling_ratio");

  const auto along = [&](Value box, int side, int64_t bins, const Size& extent) {
    const Value start = pick(box, 0, side);
    const Value length = pick(box, 0, side + 2) - start;
    const Value bin = (half_pixel ? length : maximum(length, 1)) / bins;
    const Size samples = ratio > 0 ? ratio : sample_count(ceil(bin));
    const auto real = [&](Value value) { return cast(value, x.dtype()); };
    const Value places =
        start + real(positions(builder, bins, 0, 2)) * bin +
        (real(positions(builder, samples, 1, 2)) + 0.5) * bin / size_scalar(builder, samples, x.dtype());
    const Value end = size_scalar(builder, extent, x.dtype());
    const Value is_near = (places >= -1) & (places <= end);
    return RegionSamples{minimum(maximum(places, 0), end - 1), ratio > 0 ? is_near : is_near & (bin > 0)};
  };
  const ImageSampler sampler(x, ResizeKind::kLinear, Beyond::kBorder);
  return stack_computed(
      builder, {n.input(0).dtype(), {count, x.extent(1), height, width}}, [&](Value region) {
        const Value box = gather(boxes, region, 0) - (half_pixel ? 0.5 : 0);
        const RegionSamples rows = along(box, 1, height, x.extent(2));
        return pool_region(sampler, gather(images, region, 0), rows, along(box, 0, width, x.extent(3)), kind);
      });
}

Value max_roi_pool(Node& n) {
  ir::Builder& builder = n.builder();
  require_float(n.input(0));
  const Value x = widened(n.input(0));
  require_rank(x, 4, "the input");
  const Size count = n.input(1).extent(0);
  const Value regions = cast(require_shape(n.input(1), {count, 5}, "the regions"), DType::kFloat32);
  const Value images =
      checked_indices(cast(pick(regions, 1, 0), DType::kInt64), x.extent(0), "a batch index");
  const Value corners = slice(regions, 1, 1, 4) * n.real("spatial_scale", 1);
  const Value boxes = unary(corners, UnaryKind::kSign) * floor(abs(corners) + 0.5);
  if (!n.has("pooled_shape")) fail("the attribute pooled_shape is missing");
  const Integers pooled = window_list(n, "pooled_shape", 2, 1);

  const auto along = [&](Value box, int side, int64_t bins, const Size& extent) {
    const auto steps = [&](const Size& length, int axis) {
      return cast(positions(builder, length, axis, 2), DType::kFloat32);
    };
    const Value start = pick(box, 0, side);
    const Value bin = maximum(pick(box, 0, side + 2) - start + 1, 1) / bins;
    const auto edge = [&](Value offset) {
      return minimum(maximum(start + offset, 0), size_scalar(builder, extent, DType::kFloat32));
    };
    const Value first = edge(floor(steps(bins, 0) * bin));
    const Value end = edge(ceil((steps(bins, 0) + 1) * bin));
    // A bin that is shorter than the longest repeats its last pixel.
    const Size longest = sample_count(reduce(ReduceKind::kMax, end - first, {0, 1}));
    return RegionSamples{minimum(first + steps(longest, 1), end - 1), first < end};
  };
  const ImageSampler sampler(x, ResizeKind::kNearest, Beyond::kBorder);
  return stack_computed(builder, {n.input(0).dtype(), {count, x.extent(1), pooled[0], pooled[1]}},
                        [&](Value region) {
                          const Value box = gather(boxes, region, 0);
                          const RegionSamples rows = along(box, 1, pooled[0], x.extent(2));
                          return pool_region(sampler, gather(images, region, 0), rows,
                                             along(box, 0, pooled[1], x.extent(3)), ReduceKind::kMax);
                        });
}

/// The taps of DeformConv's windows, as [N * offset groups, taps, outputs, channels of an offset group].
Value deformed_taps(Node& n, Value x, const Shape& kernel, const Shape& outputs) {
  ir::Builder& builder = n.builder();
  const size_t axes = kernel.size();
  const int64_t groups = positive_integer(n, "offset_group", 1);
  const Size channels =
      divide_evenly(builder, x.extent(1), groups, "{} channels do not make {} offset groups");
  const Size images = x.extent(0) * groups;
  const auto for_each_tap = [&](Value given, const Size& entries, std::string_view what) {
    given = require_shape(given, join({x.extent(0), groups * product(kernel) * entries}, outputs), what);
    return reshape(cast(given, x.dtype()), {images, product(kernel), entries, product(outputs)});
  };
  const Value offsets = for_each_tap(n.input(2), std::ssize(kernel), "the offsets");
  const Integers strides = window_list(n, "strides", axes, 1);
  const Integers dilations = window_list(n, "dilations", axes, 1);
  const Integers pads = window_list(n, "pads", 2 * axes, 0);
  Values coordinates;
  for (size_t i = 0; i < axes; ++i) {
    const auto axis = static_cast<int>(i);
    const Value regular = unsqueeze(flat_positions(builder, kernel, axis) * dilations[i] - pads[i], {1}) +
                          flat_positions(builder, outputs, axis) * strides[i];
    coordinates.push_back(cast(regular, x.dtype()) + pick(offsets, 2, axis));
  }
  const ImageSampler sampler(reshape(x, join({images, channels}, extents(x, 2, x.rank()))),
                             ResizeKind::kLinear, Beyond::kZeros);
  const Value taps = sampler.at(positions(builder, images, 0, 3), coordinates);
  const Value mask = n.optional_input(4);
  return mask ? taps * move_axis(for_each_tap(mask, 1, "the mask"), 2, 3) : taps;
}

Value deform_conv(Node& n) {
  ir::Builder& builder = n.builder();
  require_float(n.input(0));
  const Value x = widened(n.input(0));
  const auto axes = static_cast<size_t>(sampled_axes(x));
  const Value weights = cast(n.input(1), x.dtype());
  require_rank(weights, x.rank(), "the weights");
  const Shape kernel = extents(weights, 2, weights.rank());
  if (n.has("kernel_shape")) {
    require_shape(weights,
                  join(extents(weights, 0, 2), ir::to_shape(window_list(n, "kernel_shape", axes, 1))),
                  "the weights");
  }
  const Shape outputs = window_counts(n, extents(x, 2, x.rank()), kernel);
  const int64_t groups = positive_integer(n, "group", 1);
  builder.require_equal(x.extent(1), weights.extent(1) * groups,
                        "the input has {} channels, but the weights expect {}");
  const Size filters = divide_evenly(builder, weights.extent(0), groups, "{} filters do not make {} groups");
  const Size depth = weights.extent(1) * product(kernel);
  const Value columns = reshape(move_axis(deformed_taps(n, x, kernel, outputs), 3, 1),
                                {x.extent(0), groups, depth, product(outputs)});
  Value y = reshape(matmul(reshape(weights, {groups, filters, depth}), columns),
                    join({x.extent(0), weights.extent(0)}, outputs));
  if (const Value bias = n.optional_input(3))
    y = y + with_trailing_axes(cast(require_shape(bias, {y.extent(1)}, "the bias"), y.dtype()), y.rank() - 1);
  return cast(y, n.input(0).dtype());
}

constexpr Operator kSamplingRows[] = {
    {"AffineGrid", 20, affine_grid_op}, {"DeformConv", 19, deform_conv}, {"GridSample", 16, grid_sample},
    {"MaxRoiPool", 1, max_roi_pool},    {"RoiAlign", 10, roi_align},
};

}  // namespace

extern constexpr Family kSamplingFamily{"Sampling images", kSamplingRows};

}  // namespace ferrule::onnx
