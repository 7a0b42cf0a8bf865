#include <algorithm>
#include <cmath>
#include <numeric>

#include "import/onnx/ops/common.h"
#include "ir/ops/resize.h"

namespace ferrule::onnx {
namespace {

/// What is asked of one axis. The values are float32 scalars, and absent where they play no part.
struct Target {
  int axis = 0;
  Size extent;
  Value scale;
  Value region_start;
  Value region_end;
};

using Targets = std::vector<Target>;

/// floor(extent * scale), with the product in float32.
Size scaled_extent(const Size& extent, Value scale) {
  constexpr int64_t kFinestFraction = 256;
  constexpr double kLargestScale = 0x1p20;
  if (const std::optional<double> known = uniform_value(scale)) {
    if (!(*known > 0 && *known <= kLargestScale)) fail("a scale is {}", *known);
    if (const double steps = *known * kFinestFraction; steps == std::floor(steps)) {
      const auto numerator = static_cast<int64_t>(steps);
      const int64_t common = std::gcd(numerator, kFinestFraction);
      return floor_div(extent * (numerator / common), kFinestFraction / common);
    }
  } else {
    scale.builder().require(to_sizes(scale > 0).front(), "a scale is not above 0");
  }
  const Value scaled = cast(size_scalar(scale.builder(), extent), DType::kFloat32) * scale;
  return to_sizes(cast(scaled, DType::kInt64), kNotNegative).front();
}

/// The scalars of a vector that must have `count` of them.
Values float_entries(Value vector, size_t count, std::string_view what) {
  require_rank(vector, 1, what);
  require_float(vector);
  vector.builder().require_equal(static_cast<int64_t>(count), vector.extent(0),
                                 fmt::format("{} must have {{}} entries, not {{}}", what));
  Values entries;
  for (size_t i = 0; i < count; ++i)
    entries.push_back(pick(cast(vector, DType::kFloat32), 0, static_cast<int64_t>(i)));
  return entries;
}

Targets by_scales(Value x, const Integers& axes, Value scales) {
  const Values entries = float_entries(scales, axes.size(), "the scales");
  Targets targets;
  for (size_t i = 0; i < axes.size(); ++i) {
    targets.push_back({x.axis(axes[i]), scaled_extent(x.extent(axes[i]), entries[i]), entries[i]});
  }
  return targets;
}

Targets by_sizes(Value x, const Integers& axes, Value sizes) {
  const Shape entries = sizes_in(sizes, "the sizes", kNotNegative);
  if (entries.size() != axes.size()) fail("there are {} sizes for {} axes", entries.size(), axes.size());
  Targets targets;
  for (size_t i = 0; i < axes.size(); ++i) targets.push_back({x.axis(axes[i]), entries[i]});
  return targets;
}

/// Gives every axis the smallest of their scales, or the largest.
void keep_aspect_ratio(Value x, Targets& targets, bool smallest) {
  Size to = targets.front().extent;
  Size from = x.extent(targets.front().axis);
  for (const Target& target : targets) {
    const Size& extent = x.extent(target.axis);
    x.builder().require(less(0, extent), "an empty input has no aspect ratio");
    const Size wins =
        smallest ? less(target.extent * from, to * extent) : less(to * extent, target.extent * from);
    to = select(wins, target.extent, to);
    from = select(wins, extent, from);
  }
  const auto real = [&](const Size& size) { return cast(size_scalar(x.builder(), size), DType::kFloat32); };
  for (Target& target : targets) {
    target.extent = floor_div(2 * to * x.extent(target.axis) + from, 2 * from);
    target.scale = real(to) / real(from);
  }
}

bool changes(Value x, const Target& target) {
  const auto differs = [](Value value, double neutral) { return value && uniform_value(value) != neutral; };
  return target.extent != x.extent(target.axis) || differs(target.scale, 1) ||
         differs(target.region_start, 0) || differs(target.region_end, 1);
}

/// One vector of the given members of every target, member by member.
Value collect(const Targets& targets, std::initializer_list<Value Target::*> members) {
  Values entries;
  for (const auto member : members) {
    for (const Target& target : targets) {
      if (target.*member) entries.push_back(unsqueeze(target.*member, {0}));
    }
  }
  return entries.empty() ? Value() : concat(entries, 0);
}

/// Back from an interpolation's floats: to the nearest value that the type has.
Value round_to(Value y, DType dtype) {
  const int bits = static_cast<int>(8 * size_of(dtype)) - (is_signed_integer(dtype) ? 1 : 0);
  const double end = std::ldexp(1.0, bits);
  const Value bounded =
      minimum(maximum(y, is_signed_integer(dtype) ? -end : 0), std::floor(std::nextafter(end, 0)));
  return cast(unary(bounded, UnaryKind::kRound), dtype);
}

Value resize_axes(Value x, Targets targets, ir::Resize attributes) {
  std::erase_if(targets, [&](const Target& target) { return !changes(x, target); });
  if (targets.empty()) return x;
  std::ranges::sort(targets, {}, &Target::axis);
  for (const Target& target : targets) {
    attributes.resized.push_back(target.axis);
    attributes.extents.push_back(target.extent);
  }
  const bool needs_floats = attributes.kind != ResizeKind::kNearest && is_integer(x.dtype());
  const Value y = resize(needs_floats ? widened(x) : x, collect(targets, {&Target::scale}),
                         collect(targets, {&Target::region_start, &Target::region_end}), attributes);
  return needs_floats ? round_to(y, x.dtype()) : y;
}

ResizeKind read_kind(Node& n) {
  return n.choice<ResizeKind>("mode", {{"nearest", ResizeKind::kNearest},
                                       {"linear", ResizeKind::kLinear},
                                       {"bilinear", ResizeKind::kLinear},
                                       {"cubic", ResizeKind::kCubic}});
}

/// Upsample, and Resize before opset 11.
Value resize_from_origin(Node& n, Value scales, bool may_shrink) {
  Value x = n.input(0);
  const Integers axes = axis_range(0, x.rank());
  ir::Resize attributes;
  attributes.kind = read_kind(n);
  attributes.coordinates = Coordinates::kAsymmetric;
  attributes.rounding = Rounding::kFloor;
  if (attributes.kind != ResizeKind::kNearest || !may_shrink)
    return resize_axes(x, by_scales(x, axes, scales), attributes);
  // The specification names no rounding. ONNX Runtime rounds down where an axis grows, and up where it
  // shrinks.
  x = resize_axes(x, by_scales(x, axes, maximum(scales, 1)), attributes);
  attributes.rounding = Rounding::kCeil;
  return resize_axes(x, by_scales(x, axes, minimum(scales, 1)), attributes);
}

Value upsample(Node& n) {
  if (n.opset() >= 9) return resize_from_origin(n, n.input(1), false);
  const std::vector<double> scales = n.reals("scales");
  return resize_from_origin(n, n.builder().constant(ir::Tensor::from_reals(scales, {std::ssize(scales)})),
                            false);
}

ir::Resize read_attributes(Node& n) {
  ir::Resize attributes;
  attributes.kind = read_kind(n);
  attributes.coordinates = n.choice<Coordinates>(
      "coordinate_transformation_mode", {{"half_pixel", Coordinates::kHalfPixel},
                                         {"half_pixel_symmetric", Coordinates::kHalfPixelSymmetric},
                                         {"pytorch_half_pixel", Coordinates::kPytorchHalfPixel},
                                         {"align_corners", Coordinates::kAlignCorners},
                                         {"asymmetric", Coordinates::kAsymmetric},
                                         {"tf_half_pixel_for_nn", Coordinates::kTfHalfPixelForNearest},
                                         {"tf_crop_and_resize", Coordinates::kCropAndResize}});
  attributes.rounding = n.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::kHalfDown},
                                                            {"round_prefer_ceil", Rounding::kHalfUp},
                                                            {"floor", Rounding::kFloor},
                                                            {"ceil", Rounding::kCeil}});
  attributes.cubic_coefficient = n.real("cubic_coeff_a", -0.75F);
  attributes.exclude_outside = n.flag("exclude_outside");
  attributes.antialias = n.flag("antialias");
  attributes.extrapolation = n.real("extrapolation_value", 0);
  return attributes;
}

Value resize_op(Node& n) {
  if (n.opset() < 11) return resize_from_origin(n, n.input(1), true);
  const Value x = n.input(0);
  require_least_rank(x, 1, "the input");
  const ir::Resize attributes = read_attributes(n);
  Integers axes = distinct_axes(x, n.integers("axes"));
  if (axes.empty()) axes = axis_range(0, x.rank());

  const Value scales = n.optional_input(2);
  const Value sizes = n.optional_input(3);
  if (is_absent(scales) == is_absent(sizes)) fail("it needs either scales or sizes, and not both");
  Targets targets = is_absent(sizes) ? by_scales(x, axes, scales) : by_sizes(x, axes, sizes);
  enum class Policy : uint8_t { kStretch, kNotLarger, kNotSmaller };
  const auto policy = n.choice<Policy>("keep_aspect_ratio_policy", {{"stretch", Policy::kStretch},
                                                                    {"not_larger", Policy::kNotLarger},
                                                                    {"not_smaller", Policy::kNotSmaller}});
  if (policy != Policy::kStretch && !is_absent(sizes))
    keep_aspect_ratio(x, targets, policy == Policy::kNotLarger);

  if (attributes.coordinates == Coordinates::kCropAndResize) {
    const Values region = float_entries(n.input(1), 2 * axes.size(), "the region");
    for (size_t i = 0; i < axes.size(); ++i) {
      targets[i].region_start = region[i];
      targets[i].region_end = region[axes.size() + i];
    }
  }
  return resize_axes(x, targets, attributes);
}

constexpr Operator kResizingRows[] = {
    {"Resize", 10, resize_op},
    {"Upsample", 7, upsample},
};

}  // namespace

extern constexpr Family kResizingFamily{"Resizing", kResizingRows};

}  // namespace ferrule::onnx
