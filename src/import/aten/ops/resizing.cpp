#include <bit>
#include <cmath>

#include "import/aten/operators.h"
#include "import/common/image_sampler.h"
#include "ir/ops/indexing.h"
#include "ir/ops/resize.h"

namespace ferrule::aten {
namespace {

/// What is asked of one axis.
struct Target {
  int axis = 0;
  Size extent;
  /// If there is one, places follow from it, and not from the extents.
  std::optional<double> scale;
};

/// floor(extent * scale), with the product in float64.
Size scaled_extent(ir::Builder& builder, const Size& extent, double scale) {
  constexpr int64_t kFinestFraction = 256;
  constexpr double kLargestScale = 0x1p20;
  if (!(scale > 0 && scale <= kLargestScale)) fail("a scale factor is {}", scale);
  for (int64_t parts = 1; parts <= kFinestFraction; parts *= 2) {
    const double steps = scale * static_cast<double>(parts);
    if (steps == std::floor(steps)) return floor_div(extent * static_cast<int64_t>(steps), parts);
  }
  return to_sizes(cast(size_scalar(builder, extent, DType::kFloat64) * scale, DType::kInt64),
                  kNotNegative)[0];
}

std::vector<Target> read_targets(Call& c, Value x, size_t axes) {
  require_rank(x, static_cast<int>(axes) + 2, "the input");
  if (c.has("output_size") == c.has("scale_factors"))
    fail("it needs either output_size or scale_factors, and not both");
  const Shape sizes = c.sizes("output_size", axes);
  const std::vector<double> factors = c.reals("scale_factors");
  if (sizes.empty() && factors.size() != axes)
    fail("there are {} scale factors for {} axes", factors.size(), axes);
  std::vector<Target> targets;
  for (size_t i = 0; i < axes; ++i) {
    Target target{static_cast<int>(2 + i)};
    // The plain overloads end with an optional scale for each axis.
    const std::string_view own = c.name_at(c.schema().parameters.size() - axes + i);
    if (sizes.empty()) target.scale = factors[i];
    if (c.name_at(0) == "self" && c.real(own, 0) > 0) target.scale = c.real(own);
    target.extent = sizes.empty() ? scaled_extent(c.builder(), x.extent(target.axis), factors[i]) : sizes[i];
    c.builder().require(less(0, target.extent), "cannot resize to a size of {}", {target.extent});
    targets.push_back(target);
  }
  return targets;
}

Value real_of(ir::Builder& builder, const Size& size) { return size_scalar(builder, size, DType::kFloat32); }

/// Which input each output takes. The arithmetic is torch's, whose rounding decides at a tie. For an image
/// that `is_small` it has a kernel of its own.
Value nearest_places(Value x, const Target& target, bool from_centres, const Size& is_small) {
  ir::Builder& builder = x.builder();
  const auto holds = [&](const Size& condition) { return size_scalar(builder, condition, DType::kBool); };
  const Size& extent = x.extent(target.axis);
  Value step = real_of(builder, extent) / real_of(builder, target.extent);
  if (target.scale) {
    const Size keeps_or_doubles = either(equal(target.extent, extent), equal(target.extent, 2 * extent));
    step = where(holds(from_centres ? 0 : is_small * keeps_or_doubles), step, 1 / *target.scale);
  }
  const Value outputs = cast(iota(builder, target.extent), DType::kFloat32) + (from_centres ? 0.5 : 0);
  Value places = outputs * step;
  if (from_centres) {
    // The other kernel takes off a half in a fused multiply-add, and adds it again.
    const Value fused = cast(outputs, DType::kFloat64) * cast(step, DType::kFloat64) - 0.5;
    places = where(holds(is_small), places, cast(fused, DType::kFloat32) + 0.5);
  }
  return minimum(cast(places, DType::kInt64), size_scalar(builder, extent - 1));
}

/// Whether the IR's operator, whose arithmetic differs, is sure to take the same inputs.
bool picks_alike(Value x, const Target& target, ir::Resize attributes, Value places) {
  const Size& extent = x.extent(target.axis);
  if (places.constant() == nullptr || !extent.is_constant()) {
    const std::optional<Size> times = divide_exactly(target.extent, extent);
    return times && times->is_constant() && std::has_single_bit(static_cast<uint64_t>(times->constant())) &&
           (!target.scale || *target.scale == static_cast<double>(times->constant()));
  }
  attributes.resized = {0};
  attributes.extents = {target.extent};
  const Value taken = resize(iota(x.builder(), extent), {}, {}, attributes);
  return taken.constant() != nullptr && taken.constant()->integers() == places.constant()->integers();
}

template <size_t kAxes, bool kFromCentres = false>
Item nearest(Call& c) {
  Value x = c.tensor(c.name_at(0));
  const std::vector<Target> targets = read_targets(c, x, kAxes);
  constexpr int64_t kLargestSmallImage = 128;
  const Size is_small =
      kAxes == 2 ? less_equal(targets.front().extent + targets.back().extent, kLargestSmallImage) : 0;
  ir::Resize attributes;
  attributes.coordinates = kFromCentres ? Coordinates::kTfHalfPixelForNearest : Coordinates::kAsymmetric;
  attributes.rounding = Rounding::kFloor;
  for (const Target& target : targets) {
    const Value places = nearest_places(x, target, kFromCentres, is_small);
    if (!picks_alike(x, target, attributes, places)) {
      x = gather(x, places, target.axis);
    } else if (target.extent != x.extent(target.axis)) {
      attributes.resized.push_back(target.axis);
      attributes.extents.push_back(target.extent);
    }
  }
  return resize(x, {}, {}, attributes);
}

/// How many outputs there are to an input.
Value scale_of(Value x, const Target& target, bool corners) {
  ir::Builder& builder = x.builder();
  const Size& extent = x.extent(target.axis);
  if (!corners && target.scale) return builder.scalar(*target.scale, DType::kFloat32);
  if (!corners) return real_of(builder, target.extent) / real_of(builder, extent);
  // A lone output, or any output of a lone input, lies at the first edge.
  constexpr double kEndless = 1e9;
  const Value outputs = real_of(builder, target.extent - 1);
  const Value inputs = real_of(builder, extent - 1);
  return where(minimum(outputs, inputs) > 0, outputs / inputs, kEndless);
}

template <size_t kAxes, ResizeKind kKind, bool kAntialias = false>
Item interpolate(Call& c) {
  const Value x = c.tensor(c.name_at(0));
  if (!is_float(x.dtype()))
    unsupported("{} cannot be interpolated as torch rounds it: convert it to float32 first",
                name_of(x.dtype()));
  const bool corners = c.flag("align_corners");
  ir::Resize attributes;
  attributes.kind = kKind;
  // With antialiasing, aligned corners change only the scale.
  if (corners && !kAntialias) attributes.coordinates = Coordinates::kAlignCorners;
  attributes.antialias = attributes.exclude_outside = kAntialias;
  if (kAntialias) attributes.cubic_coefficient = -0.5F;
  Values scales;
  for (const Target& target : read_targets(c, x, kAxes)) {
    const bool keeps_equal_sizes = kKind == ResizeKind::kLinear || kAntialias || !target.scale;
    const Size is_kept = keeps_equal_sizes ? equal(target.extent, x.extent(target.axis)) : 0;
    if (is_kept == 1) continue;
    attributes.resized.push_back(target.axis);
    attributes.extents.push_back(target.extent);
    scales.push_back(unsqueeze(
        where(size_scalar(c.builder(), is_kept, DType::kBool), 1, scale_of(x, target, corners)), {0}));
  }
  const bool has_scales = !scales.empty() && (kAntialias || !corners);
  return resize(x, has_scales ? concat(scales, 0) : Value(), {}, attributes);
}

/// A coordinate, folded back into an axis at the mirrors.
Value reflected(Value place, const Size& extent, bool corners) {
  const double margin = corners ? 0 : 0.5;
  const Value span = size_scalar(place.builder(), corners ? max(extent - 1, 1) : extent, place.dtype());
  const Value phase = binary(BinaryKind::kRem, abs(place + margin), 2 * span);
  return minimum(phase, 2 * span - phase) - margin;
}

Item grid_sampler(Call& c) {
  constexpr ResizeKind kKinds[] = {ResizeKind::kLinear, ResizeKind::kNearest, ResizeKind::kCubic};
  const Value x = c.tensor("input");
  require_float(x);
  const bool corners = c.flag("align_corners");
  const Beyond beyonds[] = {Beyond::kZeros, Beyond::kBorder,
                            corners ? Beyond::kMirrorAtCentre : Beyond::kMirrorAtEdge};
  const auto mode = [&](std::string_view name) {
    if (c.integer(name) < 0 || c.integer(name) > 2) fail("{} cannot be {}", name, c.integer(name));
    return c.integer(name);
  };
  const ResizeKind kind = kKinds[mode("interpolation_mode")];
  const Beyond beyond = beyonds[mode("padding_mode")];
  Values coordinates = pixel_coordinates(x, c.tensor("grid"), corners);
  // torch reflects before it rounds, which shows halfway between two pixels.
  if (kind == ResizeKind::kNearest && beyond == beyonds[2]) {
    for (size_t i = 0; i < coordinates.size(); ++i)
      coordinates[i] = reflected(coordinates[i], x.shape()[2 + i], corners);
  }
  return sample_images(x, coordinates, kind, beyond);
}

Item affine_grid_generator(Call& c) {
  return affine_grid(c.tensor("theta"), c.sizes("size"), c.flag("align_corners"), 0);
}

constexpr Row kRows[] = {
    {"aten::upsample_nearest1d(Tensor self, SymInt[1] output_size, float? scales=None)", nearest<1>},
    {"aten::upsample_nearest1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors)", nearest<1>},
    {"aten::upsample_nearest2d(Tensor self, SymInt[2] output_size, float? scales_h=None, float? "
     "scales_w=None)",
     nearest<2>},
    {"aten::upsample_nearest2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors)", nearest<2>},
    {"aten::upsample_nearest3d(Tensor self, SymInt[3] output_size, float? scales_d=None, float? "
     "scales_h=None, float? scales_w=None)",
     nearest<3>},
    {"aten::upsample_nearest3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors)", nearest<3>},
    {"aten::_upsample_nearest_exact1d(Tensor self, SymInt[1] output_size, float? scales=None)",
     nearest<1, true>},
    {"aten::_upsample_nearest_exact1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors)",
     nearest<1, true>},
    {"aten::_upsample_nearest_exact2d(Tensor self, SymInt[2] output_size, float? scales_h=None, float? "
     "scales_w=None)",
     nearest<2, true>},
    {"aten::_upsample_nearest_exact2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors)",
     nearest<2, true>},
    {"aten::_upsample_nearest_exact3d(Tensor self, SymInt[3] output_size, float? scales_d=None, float? "
     "scales_h=None, float? scales_w=None)",
     nearest<3, true>},
    {"aten::_upsample_nearest_exact3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors)",
     nearest<3, true>},
    {"aten::upsample_linear1d(Tensor self, SymInt[1] output_size, bool align_corners, float? scales=None)",
     interpolate<1, ResizeKind::kLinear>},
    {"aten::upsample_linear1d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? "
     "scale_factors)",
     interpolate<1, ResizeKind::kLinear>},
    {"aten::upsample_bilinear2d(Tensor self, SymInt[2] output_size, bool align_corners, float? "
     "scales_h=None, float? scales_w=None)",
     interpolate<2, ResizeKind::kLinear>},
    {"aten::upsample_bilinear2d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? "
     "scale_factors)",
     interpolate<2, ResizeKind::kLinear>},
    {"aten::upsample_trilinear3d(Tensor self, SymInt[3] output_size, bool align_corners, float? "
     "scales_d=None, float? scales_h=None, float? scales_w=None)",
     interpolate<3, ResizeKind::kLinear>},
    {"aten::upsample_trilinear3d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? "
     "scale_factors)",
     interpolate<3, ResizeKind::kLinear>},
    {"aten::upsample_bicubic2d(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, "
     "float? scales_w=None)",
     interpolate<2, ResizeKind::kCubic>},
    {"aten::upsample_bicubic2d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? "
     "scale_factors)",
     interpolate<2, ResizeKind::kCubic>},
    {"aten::_upsample_bilinear2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, float? "
     "scales_h=None, float? scales_w=None)",
     interpolate<2, ResizeKind::kLinear, true>},
    {"aten::_upsample_bilinear2d_aa.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? "
     "scale_factors)",
     interpolate<2, ResizeKind::kLinear, true>},
    {"aten::_upsample_bicubic2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, float? "
     "scales_h=None, float? scales_w=None)",
     interpolate<2, ResizeKind::kCubic, true>},
    {"aten::_upsample_bicubic2d_aa.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? "
     "scale_factors)",
     interpolate<2, ResizeKind::kCubic, true>},
    {"aten::grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool "
     "align_corners)",
     grid_sampler},
    {"aten::grid_sampler_2d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool "
     "align_corners)",
     grid_sampler},
    {"aten::grid_sampler_3d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool "
     "align_corners)",
     grid_sampler},
    {"aten::affine_grid_generator(Tensor theta, SymInt[] size, bool align_corners)", affine_grid_generator},
};

}  // namespace

extern constexpr Family kResizeFamily{"Resizing and sampling", kRows};

}  // namespace ferrule::aten
