#pragma once

#include "base/kinds.h"
#include "ir/op.h"

namespace ferrule::ir {

/// ONNX's Resize of the axes in `resized`, to `extents`. Inputs: x, and optionally float32 scales and a
/// float32 region (all the starts, then all the ends), with entries for the resized axes alone. Without
/// scales, each is the new extent over the old. Only kNearest takes other types than the floats.
struct Resize final : Op {
  ResizeKind kind = ResizeKind::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;
  std::vector<int> resized;
  Shape extents;
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;
  float extrapolation = 0;

  std::string_view name() const override { return "resize"; }
  std::string attributes() const override;
  Shape sizes() const override { return extents; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override;
  Values decompose(const Node& node) const override;
};

Value resize(Value x, Value scales, Value region, const Resize& attributes);

}  // namespace ferrule::ir
