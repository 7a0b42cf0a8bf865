// torchvision's own operators.
#include "import/common/detection.h"

#include "import/aten/operators.h"
#include "import/common/formulas.h"
#include "ir/ops/movement.h"
#include "ir/ops/selection.h"

namespace ferrule::aten {
namespace {

int64_t integer_from(Call& c, std::string_view name, int64_t least) {
  const int64_t number = c.integer(name);
  if (number < least) fail("{} must be at least {}, not {}", name, least, number);
  return number;
}

Item suppress_boxes(Call& c) {
  require_rank(c.tensor("scores"), 1, "the scores");
  const Value scores = widened(c.tensor("scores"));
  const Value boxes = widened(require_shape(c.tensor("dets"), {scores.extent(0), 4}, "the boxes"));
  // A box whose corners are the wrong way round overlaps nothing, where ONNX's would be turned.
  const Value first = slice(boxes, 1, 0, 2);
  const Value proper = ir::concat({first, maximum(first, slice(boxes, 1, 2, 2))}, 1);
  const Value chosen = ir::suppress({unsqueeze(proper, {0}),
                                     unsqueeze(scores, {0, 1}),
                                     size_scalar(c.builder(), scores.extent(0)),
                                     c.builder().scalar(c.real("iou_threshold"), DType::kFloat32),
                                     {}},
                                    /*centred_boxes=*/false);
  return pick(chosen, 1, 2);
}

RegionBins bins_of_regions(Call& c) {
  return {integer_from(c, "pooled_height", 1), integer_from(c, "pooled_width", 1), c.real("spatial_scale")};
}

Item roi_align(Call& c) {
  require_rank(c.tensor("rois"), 2, "the regions");
  const Value rows = require_shape(c.tensor("rois"), {c.tensor("rois").extent(0), 5}, "the regions");
  return align_regions(c.tensor("input"), slice(rows, 1, 1, 4), cast(pick(rows, 1, 0), DType::kInt64),
                       bins_of_regions(c),
                       {std::max<int64_t>(c.integer("sampling_ratio"), 0), c.flag("aligned")});
}

/// The second result serves only gradients, and torchvision's function drops it.
Item roi_pool(Call& c) {
  return Values{pool_regions(c.tensor("input"), c.tensor("rois"), bins_of_regions(c)), Value()};
}

Item deform_conv2d(Call& c) {
  const Value x = c.tensor("input");
  const Value weights = c.tensor("weight");
  require_rank(x, 4, "the input");
  require_rank(weights, 4, "the weights");
  const auto pair = [&](const std::string& name, int64_t least) {
    return Integers{integer_from(c, name + "_h", least), integer_from(c, name + "_w", least)};
  };
  c.ignore({"mask"});
  Deformation how{c.tensor("offset"),
                  c.flag("use_mask") ? c.tensor("mask") : Value(),
                  integer_from(c, "offset_groups", 1),
                  pair("stride", 1),
                  pair("dilation", 1),
                  pair("pad", 0),
                  {}};
  for (size_t i = 0; i < 2; ++i) {
    const Size reach = (weights.shape()[2 + i] - 1) * how.dilations[i] + 1;
    const Size slack = x.shape()[2 + i] + 2 * Size(how.pads_before[i]) - reach;
    c.builder().require_nonnegative(slack, "a window of {} does not fit the input", {reach});
    how.outputs.push_back(floor_div(slack, Size(how.strides[i])) + 1);
  }
  return deformed_convolution(x, weights, c.tensor("bias"), integer_from(c, "groups", 1), how);
}

constexpr Row kRows[] = {
    {"torchvision::nms(Tensor dets, Tensor scores, float iou_threshold)", suppress_boxes},
    {"torchvision::roi_align(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt "
     "pooled_width, int sampling_ratio, bool aligned)",
     roi_align},
    {"torchvision::roi_pool(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt "
     "pooled_width)",
     roi_pool},
    {"torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, "
     "SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, "
     "SymInt groups, SymInt offset_groups, bool use_mask)",
     deform_conv2d},
};

}  // namespace

extern constexpr Family kDetectionFamily{"Detection", kRows};

}  // namespace ferrule::aten
