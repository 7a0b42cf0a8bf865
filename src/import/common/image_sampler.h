// Reads an image between its pixels.
#pragma once

#include <vector>

#include "base/kinds.h"
#include "import/common/shapes.h"

namespace ferrule::importing {

/// What lies beyond an image's edge. The mirrors stand at its outer edges, or at its outer pixels' centres.
enum class Beyond : uint8_t { kZeros, kBorder, kMirrorAtEdge, kMirrorAtCentre };

/// How many spatial axes an image has. Fails if they are none, or too many to sample.
int sampled_axes(Value image);

/// An image [N, C, spatial...], laid out for reading pixels with all their channels.
class ImageSampler {
 public:
  ImageSampler(Value image, ResizeKind kind, Beyond beyond);

  /// `images` and the coordinates, one for each spatial axis and in pixels, broadcast to a shape S. Gives
  /// [S..., C]: the weighted pixels around each place, brought together by `combine`.
  Value at(Value images, const Values& coordinates, BinaryKind combine = BinaryKind::kAdd) const;

 private:
  struct Tap {
    Value place;
    /// Absent for the nearest pixel.
    Value weight;
  };

  Value inside(Value place, const Size& extent) const;
  std::vector<Tap> taps_along(Value coordinate, const Size& extent) const;

  ResizeKind kind_;
  Beyond beyond_;
  Shape extents_;
  Value pixels_;
};

/// Where `grid` [N, outputs..., axes] points in `image`, in pixels: [N, outputs...] for each spatial axis.
/// The grid names the last axis first, and its -1 and 1 are the outer edges, or with `corners` the outer
/// centres.
Values pixel_coordinates(Value image, Value grid, bool corners);
/// Each image at its own coordinates, as [N, C, outputs...].
Value sample_images(Value images, const Values& coordinates, ResizeKind kind, Beyond beyond);
/// The grid that `theta` [N, axes, axes + 1] makes of images of that shape. With `corners`, an axis of one
/// pixel has no defined place, and takes `lone_place`.
Value affine_grid(Value theta, const Shape& images, bool corners, int64_t lone_place);

}  // namespace ferrule::importing
