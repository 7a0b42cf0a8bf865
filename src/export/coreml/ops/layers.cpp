#include <algorithm>

#include "export/coreml/table.h"

namespace ferrule::coreml {
namespace {

Values matmul_row(const Site& s) {
  return becomes(s, "matmul",
                 {{"x", s.input(0)}, {"y", s.input(1)}, {"transpose_x", false}, {"transpose_y", false}});
}

Values softmax_row(const Site& s) {
  const auto& op = s.op<ir::Softmax>();
  return op.log ? s.decomposed() : becomes(s, "softmax", {{"x", s.input(0)}, {"axis", op.axis}});
}

Values norm_row(const Site& s) {
  const auto& op = s.op<ir::Norm>();
  const auto is_computed = [](Value x) { return x && x.constant() == nullptr; };
  if (op.rms || is_computed(s.input(1)) || is_computed(s.input(2))) return s.decomposed();
  // coremltools reads the scale's shape wherever there is a bias.
  const Value scale =
      s.input(2) && !s.input(1) ? full(s.builder(), s.input(2).shape(), 1, s.type().dtype) : s.input(1);
  return becomes(s, "layer_norm",
                 {{"x", s.input(0)},
                  {"axes", Shape{-1}},
                  {"gamma", scale},
                  {"beta", s.input(2)},
                  {"epsilon", op.epsilon}});
}

/// For each axis, the whole number of times that it grows. Nothing if one has none.
Integers whole_factors(const Site& s) {
  const auto& op = s.op<ir::Resize>();
  Integers factors(s.type().shape.size(), 1);
  for (size_t entry = 0; entry < op.resized.size(); ++entry) {
    const std::optional<double> scale = edge::exact_scale(s, entry);
    if (!scale || *scale < 1 || *scale != static_cast<double>(static_cast<int32_t>(std::min(*scale, 0x1p30))))
      return {};
    factors[static_cast<size_t>(op.resized[entry])] = static_cast<int64_t>(*scale);
  }
  return factors;
}

Values resize_row(const Site& s) {
  const auto& op = s.op<ir::Resize>();
  const Integers factors = whole_factors(s);
  if (factors.size() != 4 || factors[0] != 1 || factors[1] != 1 || !is_float(s.type().dtype))
    return s.decomposed();
  edge::GivenKeywords arguments{
      {"x", s.input(0)}, {"scale_factor_height", factors[2]}, {"scale_factor_width", factors[3]}};
  const bool is_centred =
      op.coordinates == Coordinates::kHalfPixel || op.coordinates == Coordinates::kPytorchHalfPixel;
  const bool repeats = is_centred
                           ? op.rounding == Rounding::kHalfDown || op.rounding == Rounding::kHalfUp
                           : op.coordinates == Coordinates::kAsymmetric && op.rounding == Rounding::kFloor;
  if (op.kind == ResizeKind::kNearest && repeats) return becomes(s, "upsample_nearest_neighbor", arguments);
  if (op.kind != ResizeKind::kLinear || !(is_centred || op.coordinates == Coordinates::kAlignCorners))
    return s.decomposed();
  arguments.emplace_back("align_corners", !is_centred);
  return becomes(s, "upsample_bilinear", arguments);
}

constexpr Row kLayerTable[] = {
    {"matmul", matmul_row}, {"softmax", softmax_row}, {"norm", norm_row}, {"resize", resize_row}};

}  // namespace

constexpr std::span<const Row> kLayerRows = kLayerTable;

}  // namespace ferrule::coreml
