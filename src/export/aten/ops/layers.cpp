#include <cmath>

#include "export/aten/table.h"

namespace ferrule::edge {
namespace {

Value matrix_product(const Site& s) {
  const Value a = s.input(0);
  const Value b = s.input(1);
  const Shape& shape = s.type().shape;
  const Shape batch(shape.begin(), shape.end() - 2);
  // The two depths are equal, but may be written differently.
  const Size& depth = b.extent(-2).is_constant() ? b.extent(-2) : a.extent(-1);
  if (product(extents(b, 0, b.rank() - 2)) == 1) {
    const Size rows = product(batch) * a.extent(-2);
    const Value y = s.call({a.dtype(), {rows, shape.back()}}, "aten::mm",
                           {reshape(a, {rows, depth}), reshape(b, {depth, shape.back()})});
    return reshape(y, shape);
  }
  const auto stacked = [&](Value x, const Shape& matrix) {
    return reshape(broadcast(x, join(batch, extents(x, x.rank() - 2, x.rank()))),
                   join({product(batch)}, matrix));
  };
  const Value y = s.call({a.dtype(), {product(batch), a.extent(-2), shape.back()}}, "aten::bmm",
                         {stacked(a, {a.extent(-2), depth}), stacked(b, {depth, shape.back()})});
  return reshape(y, shape);
}

Values matmul_row(const Site& s) {
  const Value y = matrix_product(s);
  const Size& depth = s.input(0).extent(-1);
  // ExecuTorch's optimised products write nothing if they have nothing to sum.
  return {s.portable_only() && may_be_empty({depth}) ? where(size_scalar(s.builder(), depth) > 0, y, 0) : y};
}

Values softmax_row(const Site& s) {
  const auto& op = s.op<ir::Softmax>();
  if (op.log && s.portable_only() && s.type().dtype == DType::kFloat64) {
    // The optimised kernel takes only float32.
    const Value shifted = s.input(0) - reduce(ReduceKind::kMax, s.input(0), {op.axis});
    return {shifted - unary(reduce(ReduceKind::kSum, exp(shifted), {op.axis}), UnaryKind::kLog)};
  }
  return s.becomes(op.log ? "aten::_log_softmax" : "aten::_softmax", {s.input(0), op.axis, false});
}

Values norm_row(const Site& s) {
  const auto& op = s.op<ir::Norm>();
  const Value x = s.input(0);
  if (op.rms || !x.extent(-1).is_constant()) return s.decomposed();
  ir::Type moments = x.type();
  moments.shape.back() = 1;
  return s.call_many({x.type(), moments, moments}, "aten::native_layer_norm",
                     {x, Shape{x.extent(-1)}, s.input(1), s.input(2), op.epsilon});
}

/// Whether torch's operators for images read the same positions.
bool resizes_as_torch(const Site& s) {
  const auto& op = s.op<ir::Resize>();
  if (s.input(0).rank() != 4 || !is_float(s.type().dtype) || op.antialias || op.kind == ResizeKind::kCubic)
    return false;
  for (size_t entry = 0; entry < op.resized.size(); ++entry) {
    const std::optional<double> scale = exact_scale(s, entry);
    if (op.resized[entry] < 2 && scale != 1.0) return false;
    if (op.kind == ResizeKind::kNearest) {
      // Only the inverse of a power of two is exact, and torch multiplies by the inverse.
      int exponent = 0;
      if (!scale || std::frexp(*scale, &exponent) != 0.5) return false;
    } else if (op.coordinates != Coordinates::kAlignCorners && s.input(1) && !scale) {
      return false;
    }
    if (op.coordinates == Coordinates::kPytorchHalfPixel && op.extents[entry].range().min < 2) return false;
  }
  if (op.kind == ResizeKind::kNearest)
    return op.coordinates == Coordinates::kAsymmetric && op.rounding == Rounding::kFloor;
  return op.coordinates == Coordinates::kHalfPixel || op.coordinates == Coordinates::kPytorchHalfPixel ||
         op.coordinates == Coordinates::kAlignCorners;
}

Values resize_row(const Site& s) {
  if (!resizes_as_torch(s)) return s.decomposed();
  const auto& op = s.op<ir::Resize>();
  const Shape size(s.type().shape.begin() + 2, s.type().shape.end());
  if (op.kind == ResizeKind::kNearest)
    return s.becomes("aten::upsample_nearest2d.vec", {s.input(0), size, {}});
  return s.becomes("aten::upsample_bilinear2d.vec",
                   {s.input(0), size, op.coordinates == Coordinates::kAlignCorners, {}});
}

constexpr Row kLayerTable[] = {
    {"matmul", matmul_row}, {"softmax", softmax_row}, {"norm", norm_row}, {"resize", resize_row}};

}  // namespace

std::optional<double> exact_scale(const Site& s, size_t entry) {
  const auto& op = s.op<ir::Resize>();
  const Size& old = s.input(0).extent(op.resized[entry]);
  const Size& now = op.extents[entry];
  std::optional<double> ratio;
  if (old.is_constant() && now.is_constant() && old != 0) {
    ratio = static_cast<double>(now.constant()) / static_cast<double>(old.constant());
  } else if (const auto factor = divide_exactly(now, old); factor && factor->is_constant()) {
    ratio = static_cast<double>(factor->constant());
  }
  const Value scales = s.input(1);
  return !scales || (scales.constant() != nullptr && scales.constant()->reals()[entry] == ratio)
             ? ratio
             : std::nullopt;
}

constexpr std::span<const Row> kLayerRows = kLayerTable;

}  // namespace ferrule::edge
