#include "ir/ops/resize.h"

#include <fmt/format.h>

#include "ir/ops.h"

namespace ferrule::ir {
namespace {

/// The resizing of one axis, in primitives.
class AxisResize {
 public:
  AxisResize(const Resize& op, const Node& node, size_t entry)
      : op_(op),
        node_(node),
        builder_(node.input(0).builder()),
        entry_(static_cast<int64_t>(entry)),
        axis_(op.resized[entry]),
        old_(size_scalar(builder_, node.input(0).extent(axis_), DType::kFloat32)),
        new_(size_scalar(builder_, op.extents[entry], DType::kFloat32)),
        scale_(node.input(1) ? pick(node.input(1), 0, entry_) : new_ / old_),
        source_(source(count_up(op.extents[entry]))) {}

  Value apply(Value x) const {
    return op_.kind == ResizeKind::kNearest ? gather(x, to_index(nearest()), axis_) : interpolate(x);
  }

  Value is_outside() const { return along_axis((source_ < 0) | (source_ > old_ - 1)); }

 private:
  Value count_up(const Size& count) const { return cast(iota(builder_, count), DType::kFloat32); }
  Value to_index(Value position) const {
    return cast(maximum(minimum(position, old_ - 1), 0), DType::kInt64);
  }

  Value along_axis(Value x) const {
    Shape shape = x.shape();
    shape.resize(shape.size() + static_cast<size_t>(node_.output().rank() - axis_ - 1), 1);
    return reshape(x, shape);
  }

  /// Where in the input each output lies.
  Value source(Value output) const {
    const Value centred = (output + 0.5) / scale_ - 0.5;
    switch (op_.coordinates) {
      case Coordinates::kHalfPixelSymmetric:
        return old_ / 2 * (1 - new_ / (scale_ * old_)) + centred;
      case Coordinates::kPytorchHalfPixel:
        return where(new_ > 1, centred, 0);
      case Coordinates::kAlignCorners:
        return where(new_ > 1, output * (old_ - 1) / (new_ - 1), 0);
      case Coordinates::kAsymmetric:
        return output / scale_;
      case Coordinates::kTfHalfPixelForNearest:
        return (output + 0.5) / scale_;
      case Coordinates::kCropAndResize: {
        const Value start =
            node_.input(2) ? pick(node_.input(2), 0, entry_) : builder_.scalar(0, DType::kFloat32);
        const Value end =
            node_.input(2) ? pick(node_.input(2), 0, entry_ + std::ssize(op_.resized)) : start + 1;
        return where(new_ > 1, start * (old_ - 1) + output * (end - start) * (old_ - 1) / (new_ - 1),
                     0.5 * (start + end) * (old_ - 1));
      }
      default:
        return centred;
    }
  }

  Value nearest() const {
    switch (op_.rounding) {
      case Rounding::kHalfDown:
        return ceil(source_ - 0.5);
      case Rounding::kHalfUp:
        return floor(source_ + 0.5);
      case Rounding::kFloor:
        return floor(source_);
      default:
        return ceil(source_);
    }
  }

  Value weight(Value t) const {
    if (op_.kind == ResizeKind::kLinear) return maximum(1 - t, 0);
    const float a = op_.cubic_coefficient;
    return where(t <= 1, ((a + 2) * t - (a + 3)) * t * t + 1,
                 where(t < 2, (((t - 5) * t + 8) * t - 4) * a, 0));
  }

  Value interpolate(Value x) const {
    const Value shrink = op_.antialias ? minimum(scale_, 1) : builder_.scalar(1, DType::kFloat32);
    const Value reach = ceil((op_.kind == ResizeKind::kLinear ? 1 : 2) / shrink);
    const Value centre = unsqueeze(source_, {1});
    const Value taps =
        floor(centre) + 1 - reach + count_up(2 * to_sizes(cast(reach, DType::kInt64), {0, kInt64Max})[0]);
    Value weights = weight(abs(taps - centre) * shrink);
    if (op_.exclude_outside) weights = where((taps < 0) | (taps >= old_), 0, weights);
    if (op_.exclude_outside || op_.antialias) weights = weights / reduce(ReduceKind::kSum, weights, {1});
    return reduce(ReduceKind::kSum, gather(x, to_index(taps), axis_) * along_axis(cast(weights, x.dtype())),
                  {axis_ + 1}, false);
  }

  const Resize& op_;
  const Node& node_;
  Builder& builder_;
  int64_t entry_;
  int axis_;
  Value old_;
  Value new_;
  Value scale_;
  Value source_;
};

}  // namespace

std::string Resize::attributes() const {
  return fmt::format("kind={} coordinates={} rounding={} axes={} a={} exclude={} antialias={} outside={}",
                     static_cast<int>(kind), static_cast<int>(coordinates), static_cast<int>(rounding),
                     fmt::join(resized, ","), cubic_coefficient, exclude_outside, antialias, extrapolation);
}

std::vector<Type> Resize::infer(const Values& inputs, Builder& builder) const {
  if (kind != ResizeKind::kNearest) require_float(inputs[0]);
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Type expected{DType::kFloat32, {static_cast<int64_t>(i * resized.size())}};
    if (inputs[i] && inputs[i].type() != expected) {
      fail("expected {} for the {}, not {}", expected.to_string(), i == 1 ? "scales" : "region",
           inputs[i].type().to_string());
    }
  }
  Type type = inputs[0].type();
  for (size_t i = 0; i < resized.size(); ++i) {
    Size& extent = type.shape[static_cast<size_t>(resized[i])];
    builder.require_nonnegative(extents[i], "cannot resize to a size of {}", {extents[i]});
    builder.require(either(less(0, extent), equal(extents[i], 0)), "cannot resize an empty axis to {}",
                    {extents[i]});
    extent = extents[i];
  }
  return {type};
}

AxisMap Resize::axes(const Node& node) const {
  AxisMap map;
  keep_axes(map, node, 0, resized);
  return map;
}

Size Resize::flops(const Node& node) const {
  if (kind == ResizeKind::kNearest) return 0;
  return (kind == ResizeKind::kLinear ? 4 : 8) * std::ssize(resized) * product(node.output().shape());
}

Values Resize::decompose(const Node& node) const {
  Value y = node.input(0);
  Value is_outside = y.builder().scalar(0, DType::kBool);
  for (size_t entry = 0; entry < resized.size(); ++entry) {
    const AxisResize axis(*this, node, entry);
    y = axis.apply(y);
    is_outside = is_outside | axis.is_outside();
  }
  return {coordinates == Coordinates::kCropAndResize ? where(is_outside, extrapolation, y) : y};
}

Value resize(Value x, Value scales, Value region, const Resize& attributes) {
  return attributes.resized.empty() ? x : x.builder().add_one(attributes, {x, scales, region});
}

}  // namespace ferrule::ir
