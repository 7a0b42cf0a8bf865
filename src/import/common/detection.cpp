#include "import/common/detection.h"

#include "import/common/formulas.h"
#include "import/common/image_sampler.h"
#include "ir/ops/indexing.h"
#include "ir/ops/matmul.h"
#include "ir/ops/reduce.h"

namespace ferrule::importing {
namespace {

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

/// The taps of the windows, as [N * offset groups, taps, outputs, channels of an offset group].
Value deformed_taps(Value x, const Shape& kernel, const Deformation& how) {
  const Shape& outputs = how.outputs;
  ir::Builder& builder = x.builder();
  const size_t axes = kernel.size();
  const int64_t groups = how.offset_groups;
  const Size channels =
      divide_evenly(builder, x.extent(1), groups, "{} channels do not make {} offset groups");
  const Size images = x.extent(0) * groups;
  const auto for_each_tap = [&](Value given, const Size& entries, std::string_view what) {
    given = require_shape(given, join({x.extent(0), groups * product(kernel) * entries}, outputs), what);
    return reshape(cast(given, x.dtype()), {images, product(kernel), entries, product(outputs)});
  };
  const Value offsets = for_each_tap(how.offsets, std::ssize(kernel), "the offsets");
  Values coordinates;
  for (size_t i = 0; i < axes; ++i) {
    const auto axis = static_cast<int>(i);
    const Value regular =
        unsqueeze(flat_positions(builder, kernel, axis) * how.dilations[i] - how.pads_before[i], {1}) +
        flat_positions(builder, outputs, axis) * how.strides[i];
    coordinates.push_back(cast(regular, x.dtype()) + pick(offsets, 2, axis));
  }
  const ImageSampler sampler(reshape(x, join({images, channels}, extents(x, 2, x.rank()))),
                             ResizeKind::kLinear, Beyond::kZeros);
  const Value taps = sampler.at(positions(builder, images, 0, 3), coordinates);
  return how.mask ? taps * move_axis(for_each_tap(how.mask, 1, "the mask"), 2, 3) : taps;
}

}  // namespace

Value align_regions(Value image, Value corners, Value owners, const RegionBins& bins,
                    const RegionAlignment& how) {
  ir::Builder& builder = image.builder();
  require_float(image);
  const Value x = widened(image);
  require_rank(x, 4, "the input");
  const Size& count = corners.extent(0);
  const Value boxes = cast(require_shape(corners, {count, 4}, "the regions"), x.dtype()) * bins.scale;
  const Value images =
      checked_indices(require_shape(owners, {count}, "batch_indices"), x.extent(0), "a batch index");

  const auto along = [&](Value box, int side, int64_t parts, const Size& extent) {
    const Value start = pick(box, 0, side);
    const Value length = pick(box, 0, side + 2) - start;
    const Value bin = (how.half_pixel ? length : maximum(length, 1)) / parts;
    const Size samples = how.ratio > 0 ? how.ratio : sample_count(ceil(bin));
    const auto real = [&](Value value) { return cast(value, x.dtype()); };
    const Value places =
        start + real(positions(builder, parts, 0, 2)) * bin +
        (real(positions(builder, samples, 1, 2)) + 0.5) * bin / size_scalar(builder, samples, x.dtype());
    const Value end = size_scalar(builder, extent, x.dtype());
    const Value is_near = (places >= -1) & (places <= end);
    return RegionSamples{minimum(maximum(places, 0), end - 1), how.ratio > 0 ? is_near : is_near & (bin > 0)};
  };
  const ImageSampler sampler(x, ResizeKind::kLinear, Beyond::kBorder);
  return stack_computed(builder, {image.dtype(), {count, x.extent(1), bins.height, bins.width}},
                        [&](Value region) {
                          const Value box = gather(boxes, region, 0) - (how.half_pixel ? 0.5 : 0);
                          const RegionSamples rows = along(box, 1, bins.height, x.extent(2));
                          return pool_region(sampler, gather(images, region, 0), rows,
                                             along(box, 0, bins.width, x.extent(3)), how.kind);
                        });
}

Value pool_regions(Value image, Value rows, const RegionBins& bins) {
  ir::Builder& builder = image.builder();
  require_float(image);
  const Value x = widened(image);
  require_rank(x, 4, "the input");
  const Size& count = rows.extent(0);
  const Value regions = cast(require_shape(rows, {count, 5}, "the regions"), DType::kFloat32);
  const Value images =
      checked_indices(cast(pick(regions, 1, 0), DType::kInt64), x.extent(0), "a batch index");
  const Value corners = slice(regions, 1, 1, 4) * bins.scale;
  const Value boxes = unary(corners, UnaryKind::kSign) * floor(abs(corners) + 0.5);

  const auto along = [&](Value box, int side, int64_t parts, const Size& extent) {
    const auto steps = [&](const Size& length, int axis) {
      return cast(positions(builder, length, axis, 2), DType::kFloat32);
    };
    const Value start = pick(box, 0, side);
    const Value bin = maximum(pick(box, 0, side + 2) - start + 1, 1) / parts;
    const auto edge = [&](Value offset) {
      return minimum(maximum(start + offset, 0), size_scalar(builder, extent, DType::kFloat32));
    };
    const Value first = edge(floor(steps(parts, 0) * bin));
    const Value end = edge(ceil((steps(parts, 0) + 1) * bin));
    // A bin that is shorter than the longest repeats its last pixel.
    const Size longest = sample_count(reduce(ReduceKind::kMax, end - first, {0, 1}));
    return RegionSamples{minimum(first + steps(longest, 1), end - 1), first < end};
  };
  const ImageSampler sampler(x, ResizeKind::kNearest, Beyond::kBorder);
  return stack_computed(builder, {image.dtype(), {count, x.extent(1), bins.height, bins.width}},
                        [&](Value region) {
                          const Value box = gather(boxes, region, 0);
                          const RegionSamples down = along(box, 1, bins.height, x.extent(2));
                          return pool_region(sampler, gather(images, region, 0), down,
                                             along(box, 0, bins.width, x.extent(3)), ReduceKind::kMax);
                        });
}

Value deformed_convolution(Value image, Value weights, Value bias, int64_t groups, const Deformation& how) {
  ir::Builder& builder = image.builder();
  require_float(image);
  const Value x = widened(image);
  weights = cast(weights, x.dtype());
  const Shape kernel = extents(weights, 2, weights.rank());
  const Shape& outputs = how.outputs;
  builder.require_equal(x.extent(1), weights.extent(1) * groups,
                        "the input has {} channels, but the weights expect {}");
  const Size filters = divide_evenly(builder, weights.extent(0), groups, "{} filters do not make {} groups");
  const Size depth = weights.extent(1) * product(kernel);
  const Value columns =
      reshape(move_axis(deformed_taps(x, kernel, how), 3, 1), {x.extent(0), groups, depth, product(outputs)});
  Value y = reshape(matmul(reshape(weights, {groups, filters, depth}), columns),
                    join({x.extent(0), weights.extent(0)}, outputs));
  if (bias)
    y = y + with_trailing_axes(cast(require_shape(bias, {y.extent(1)}, "the bias"), y.dtype()), y.rank() - 1);
  return cast(y, image.dtype());
}

}  // namespace ferrule::importing
