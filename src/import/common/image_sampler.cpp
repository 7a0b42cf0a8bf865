#include "import/common/image_sampler.h"

#include "import/common/formulas.h"

namespace ferrule::importing {

int sampled_axes(Value image) {
  // The taps of one place grow as a power of the axes.
  constexpr int kMostAxes = 4;
  require_least_rank(image, 3, "the input");
  if (image.rank() - 2 > kMostAxes) unsupported("cannot sample over more than {} spatial axes", kMostAxes);
  return image.rank() - 2;
}

ImageSampler::ImageSampler(Value image, ResizeKind kind, Beyond beyond)
    : kind_(kind), beyond_(beyond), extents_(extents(image, 2, image.rank())) {
  Value x = move_axis(image, 1, -1);
  if (beyond == Beyond::kZeros) {
    // A frame of zeros, rather than a weight of zero, since the nearest pixel may be infinite.
    Shape frame(image.shape().size(), 1);
    frame.front() = frame.back() = 0;
    x = pad(x, frame, frame);
  }
  pixels_ = reshape(x, {x.extent(0), product(extents(x, 1, x.rank() - 1)), x.extent(-1)});
}

Value ImageSampler::at(Value images, const Values& coordinates, BinaryKind combine) const {
  std::vector<Tap> taps = taps_along(coordinates[0], extents_[0]);
  for (size_t axis = 1; axis < extents_.size(); ++axis) {
    const Value stride = size_scalar(images.builder(), extents_[axis] + (beyond_ == Beyond::kZeros ? 2 : 0));
    std::vector<Tap> crossed;
    for (const Tap& inner : taps_along(coordinates[axis], extents_[axis])) {
      for (const Tap& outer : taps)
        crossed.push_back(
            {outer.place * stride + inner.place, outer.weight ? outer.weight * inner.weight : Value()});
    }
    taps = std::move(crossed);
  }
  Value result;
  for (const Tap& tap : taps) {
    Value term = index(pixels_, {images, tap.place});
    if (tap.weight) term = term * unsqueeze(cast(tap.weight, term.dtype()), {-1});
    result = result ? binary(combine, result, term) : term;
  }
  return result;
}

Value ImageSampler::inside(Value place, const Size& extent) const {
  const auto size = [&](const Size& value) { return size_scalar(place.builder(), value); };
  if (beyond_ == Beyond::kZeros) return minimum(maximum(place, -1), size(extent)) + 1;
  if (beyond_ == Beyond::kBorder) return minimum(maximum(place, 0), size(extent - 1));
  const bool repeats_edge = beyond_ == Beyond::kMirrorAtEdge;
  const Size period = max(2 * extent - (repeats_edge ? 0 : 2), 1);
  const Value phase = binary(BinaryKind::kMod, place, size(period));
  return minimum(phase, size(period - (repeats_edge ? 1 : 0)) - phase);
}

std::vector<ImageSampler::Tap> ImageSampler::taps_along(Value coordinate, const Size& extent) const {
  if (kind_ == ResizeKind::kNearest)
    return {{inside(cast(unary(coordinate, UnaryKind::kRound), DType::kInt64), extent), {}}};
  const Value whole = floor(coordinate);
  const Value t = coordinate - whole;
  const auto place = [&](int offset) { return inside(cast(whole, DType::kInt64) + offset, extent); };
  if (kind_ == ResizeKind::kLinear) return {{place(0), 1 - t}, {place(1), t}};
  // Keys's kernel, at distances up to 1 and from 1 to 2.
  constexpr double kA = -0.75;
  const auto close = [&](Value d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; };
  const auto distant = [&](Value d) { return ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA; };
  return {{place(-1), distant(1 + t)},
          {place(0), close(t)},
          {place(1), close(1 - t)},
          {place(2), distant(2 - t)}};
}

Values pixel_coordinates(Value image, Value grid, bool corners) {
  const int axes = sampled_axes(image);
  require_float(grid);
  require_rank(grid, image.rank(), "the grid");
  grid = require_shape(widened(grid), join(join({image.extent(0)}, extents(grid, 1, axes + 1)), {axes}),
                       "the grid");
  Values coordinates;
  for (int axis = 0; axis < axes; ++axis) {
    const Value extent = size_scalar(image.builder(), image.extent(2 + axis), grid.dtype());
    const Value unit = pick(grid, -1, axes - 1 - axis);
    coordinates.push_back(corners ? (unit + 1) / 2 * (extent - 1) : ((unit + 1) * extent - 1) / 2);
  }
  return coordinates;
}

Value sample_images(Value images, const Values& coordinates, ResizeKind kind, Beyond beyond) {
  const Shape sampled = extents(coordinates.front(), 1, coordinates.front().rank());
  Values rows;
  for (const Value places : coordinates)
    rows.push_back(reshape(places, {images.extent(0), product(sampled)}));
  Value x = images;
  if (kind != ResizeKind::kNearest) x = x.dtype() == DType::kBool ? cast(x, DType::kFloat32) : widened(x);
  const Value y = ImageSampler(x, kind, beyond).at(positions(x.builder(), x.extent(0), 0, 2), rows);
  return cast(reshape(move_axis(y, 2, 1), join(extents(x, 0, 2), sampled)), images.dtype());
}

Value affine_grid(Value theta, const Shape& images, bool corners, int64_t lone_place) {
  ir::Builder& builder = theta.builder();
  require_float(theta);
  if (images.size() != 4 && images.size() != 5)
    fail("the size has {} entries, but needs 4 or 5", images.size());
  const auto axes = static_cast<int>(images.size()) - 2;
  const Value wide = require_shape(widened(theta), {images[0], axes, axes + 1}, "theta");
  const auto column = [&](int which) { return unsqueeze(pick(wide, 2, which), axis_range(1, axes + 1)); };
  const auto real = [&](const Size& size) { return size_scalar(builder, size, wide.dtype()); };
  Value grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const Size& count = images.end()[axis - axes];
    const Value twice = 2 * cast(positions(builder, count, 1 + axis, axes + 2), wide.dtype());
    const Value unit = corners
                           ? (twice + real((lone_place + 1) * equal(count, 1))) / real(max(count - 1, 1)) - 1
                           : (twice + 1) / real(count) - 1;
    grid = grid + unit * column(axes - 1 - axis);
  }
  return cast(grid, theta.dtype());
}

}  // namespace ferrule::importing
