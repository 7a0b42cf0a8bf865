// The layers of detectors that read an image at places which are computed at run time.
#pragma once

#include "base/kinds.h"
#include "import/common/shapes.h"

namespace ferrule::importing {

/// How a region is cut into bins.
struct RegionBins {
  int64_t height = 1;
  int64_t width = 1;
  /// From a box's coordinates to the image's pixels.
  double scale = 1;
};

struct RegionAlignment {
  /// Samples along each side of a bin. With 0, one for each pixel.
  int64_t ratio = 0;
  bool half_pixel = false;
  ReduceKind kind = ReduceKind::kMean;
};

/// `corners` [R, 4] are x1, y1, x2, y2, and `owners` [R] their images. Gives [R, C, height, width].
Value align_regions(Value image, Value corners, Value owners, const RegionBins& bins,
                    const RegionAlignment& how);
/// The largest pixel of each bin. A row of `rows` [R, 5] is an image's number, then the corners.
Value pool_regions(Value image, Value rows, const RegionBins& bins);

struct Deformation {
  /// [N, offset groups * taps * spatial axes, outputs...]
  Value offsets;
  /// Optional, [N, offset groups * taps, outputs...].
  Value mask;
  int64_t offset_groups = 1;
  // One for each spatial axis.
  Integers strides;
  Integers dilations;
  Integers pads_before;
  Shape outputs;
};

/// The bias may be absent.
Value deformed_convolution(Value image, Value weights, Value bias, int64_t groups, const Deformation& how);

}  // namespace ferrule::importing
