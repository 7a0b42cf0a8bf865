// Operators that read an image at places which are computed at run time.
#include "import/common/detection.h"
#include "import/common/formulas.h"
#include "import/common/image_sampler.h"
#include "import/onnx/ops/common.h"
#include "import/onnx/ops/windows.h"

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

Value roi_align(Node& n) {
  RegionAlignment how;
  how.kind = n.choice<ReduceKind>("mode", {{"avg", ReduceKind::kMean}, {"max", ReduceKind::kMax}});
  how.half_pixel =
      (n.opset() >= 16 || n.has("coordinate_transformation_mode")) &&
      n.choice<bool>("coordinate_transformation_mode", {{"half_pixel", true}, {"output_half_pixel", false}});
  how.ratio = n.integer("sampling_ratio", 0) == 0 ? 0 : positive_integer(n, "sampling_ratio");
  const RegionBins bins{positive_integer(n, "output_height", 1), positive_integer(n, "output_width", 1),
                        n.real("spatial_scale", 1)};
  return align_regions(n.input(0), n.input(1), n.input(2), bins, how);
}

Value max_roi_pool(Node& n) {
  if (!n.has("pooled_shape")) fail("the attribute pooled_shape is missing");
  const Integers pooled = window_list(n, "pooled_shape", 2, 1);
  return pool_regions(n.input(0), n.input(1), {pooled[0], pooled[1], n.real("spatial_scale", 1)});
}

Value deform_conv(Node& n) {
  const Value x = n.input(0);
  const auto axes = static_cast<size_t>(sampled_axes(x));
  const Value weights = n.input(1);
  require_rank(weights, x.rank(), "the weights");
  if (n.has("kernel_shape")) {
    require_shape(weights,
                  join(extents(weights, 0, 2), ir::to_shape(window_list(n, "kernel_shape", axes, 1))),
                  "the weights");
  }
  const Deformation how{n.input(2),
                        n.optional_input(4),
                        positive_integer(n, "offset_group", 1),
                        window_list(n, "strides", axes, 1),
                        window_list(n, "dilations", axes, 1),
                        window_list(n, "pads", 2 * axes, 0),
                        window_counts(n, extents(x, 2, x.rank()), extents(weights, 2, weights.rank()))};
  return deformed_convolution(x, weights, n.optional_input(3), positive_integer(n, "group", 1), how);
}

constexpr Operator kSamplingRows[] = {
    {"AffineGrid", 20, affine_grid_op}, {"DeformConv", 19, deform_conv}, {"GridSample", 16, grid_sample},
    {"MaxRoiPool", 1, max_roi_pool},    {"RoiAlign", 10, roi_align},
};

}  // namespace

extern constexpr Family kSamplingFamily{"Sampling images", kSamplingRows};

}  // namespace ferrule::onnx
