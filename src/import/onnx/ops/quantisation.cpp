// The standard's operators on quantised tensors.
#include "import/onnx/ops/quantisation.h"

#include "import/onnx/element_types.h"
#include "import/onnx/narrow_integers.h"
#include "import/onnx/ops/common.h"
#include "import/onnx/ops/windows.h"
#include "ir/ops/quantize.h"
#include "ir/ops/reduce.h"

namespace ferrule::onnx {
namespace {

ir::Granularity granularity_of(Node& n, Value x, Value scale, Value zero) {
  const int64_t axis = n.integer("axis", 1);
  const int64_t block = n.integer("block_size", 0);
  if (scale.rank() == 0 && (!zero || zero.rank() == 0)) return {};
  // A vector has only the one axis, and exporters leave the attribute at its default.
  return {x.rank() == 1 && axis == 1 ? 0 : x.axis(axis), block};
}

DType float_attribute(Node& n, std::string_view name, DType fallback) {
  const int64_t element_type = n.integer(name, 0);
  const DType dtype = element_type == 0 ? fallback : to_dtype(element_type);
  if (!is_float(dtype)) fail("{} must be a float type, not {}", name, name_of(dtype));
  return dtype;
}

/// The type that QuantizeLinear gives. Its bits are 0 if they fill its dtype.
NarrowType quantised_type(Node& n, Value zero) {
  const int64_t asked = n.integer("output_dtype", 0);
  if (!zero) {
    if (const std::optional<NarrowType> narrow = narrow_type(asked)) return *narrow;
    return {asked, 0, asked == 0 ? DType::kUInt8 : to_dtype(asked)};
  }
  const NarrowType type =
      narrow_type(zero).value_or(NarrowType{static_cast<int64_t>(zero.dtype()), 0, zero.dtype()});
  if (asked != 0 && asked != type.element_type) {
    fail("output_dtype is {}, but the zero point is {}", element_type_name(asked),
         element_type_name(type.element_type));
  }
  return type;
}

Value quantize_in(Node& n, DType precision) {
  const Value x = n.input(0);
  const Value scale = single(n.input(1));
  const Value zero = single(n.optional_input(2));
  const NarrowType type = quantised_type(n, zero);
  return quantize(cast(x, precision), cast(scale, precision), zero, type.dtype,
                  granularity_of(n, x, scale, zero), type.bits);
}

Value quantize_linear(Node& n) {
  // It bears on the 8-bit floats alone.
  n.ignore({"saturate"});
  const DType scale = n.input(1).dtype();
  return quantize_in(n, float_attribute(n, "precision", is_float(scale) ? scale : DType::kFloat64));
}

Value contrib_quantize_linear(Node& n) { return quantize_in(n, DType::kFloat32); }

Value dequantize_linear(Node& n) {
  const Value x = n.input(0);
  const Value scale = single(n.input(1));
  const Value zero = single(n.optional_input(2));
  ir::require_same_dtype({x, zero});
  const Value y = dequantize(x, scale, zero, granularity_of(n, x, scale, zero));
  return cast(y, float_attribute(n, "output_dtype", scale.dtype()));
}

Values dynamic_quantize_linear(Node& n) {
  const Quantised y = quantise_dynamically(n.input(0));
  return {y.codes, y.scale, y.zero};
}

/// A matrix's scale or zero point, shaped to broadcast to it. `summed` is -1 for the left matrix, else -2.
Value matrix_parameter(Value parameter, Value matrix, int summed, std::string_view what) {
  parameter = single(parameter);
  if (!parameter || parameter.rank() == 0) return parameter;
  if (matrix.rank() < 2) return scalar_of(parameter, what);
  if (parameter.rank() == 1 && summed == -1) parameter = unsqueeze(parameter, {1});
  Shape shape = matrix.shape();
  shape.end()[summed] = 1;
  require_fits(parameter, shape, what);
  return parameter;
}

/// Takes from a product the axes that a vector was given to make it a matrix.
Value without_vector_axes(Value y, Value a, Value b) {
  if (a.rank() == 1 && y.rank() >= 2) y = squeeze(y, {-2});
  return b.rank() == 1 && y.rank() >= 1 ? squeeze(y, {-1}) : y;
}

Value matmul_integer(Node& n) {
  return matmul_sums({n.input(0), {}, n.optional_input(2)}, {n.input(1), {}, n.optional_input(3)});
}

Value qlinear_matmul(Node& n) {
  const Quantised a = quantised_input(n, 0);
  const Quantised b = quantised_input(n, 3);
  const Value sums = matmul_sums(a, b);
  // The result's own parameters may be by row, as the left matrix's are.
  const Value scale = widened(matrix_parameter(n.input(6), sums, -1, "the output's scale"));
  const Value zero = matrix_parameter(n.input(7), sums, -1, "the output's zero point");
  return requantise(sums, matmul_scale(a, b) / scale, zero, zero.dtype());
}

/// One value, or one for each output channel along the first of `rank` axes.
Value channel_parameter(Value parameter, Value weights, int rank, std::string_view what) {
  parameter = single(parameter);
  if (!parameter || parameter.rank() == 0) return parameter;
  require_fits(parameter, {weights.extent(0)}, what);
  return with_trailing_axes(parameter, rank);
}

Value conv_sums(Node& n, const Quantised& x, const Quantised& weights) {
  const ir::Conv attributes = read_conv(n, x.codes, weights.codes);
  return integer_conv(
      x.codes, weights.codes, optional_scalar(x.zero, "the input's zero point"),
      channel_parameter(weights.zero, weights.codes, x.codes.rank(), "the weights' zero point"), attributes);
}

Value conv_integer(Node& n) {
  return conv_sums(n, {n.input(0), {}, n.optional_input(2)}, {n.input(1), {}, n.optional_input(3)});
}

Value qlinear_conv(Node& n) { return quantised_conv(n, n.input(0)); }
Value contrib_qlinear_conv(Node& n) { return in_channel_order(n, quantised_conv); }

constexpr Operator kQuantisationRows[] = {
    {"ConvInteger", 10, conv_integer},
    {"DequantizeLinear", 10, dequantize_linear},
    {"DynamicQuantizeLinear", 11, dynamic_quantize_linear},
    {"MatMulInteger", 10, matmul_integer},
    {"QLinearConv", 10, qlinear_conv},
    {"QLinearMatMul", 10, qlinear_matmul},
    {"QuantizeLinear", 10, quantize_linear},
};

constexpr Operator kContribQuantisationRows[] = {
    {"DequantizeLinear", 1, dequantize_linear},
    {"QLinearConv", 1, contrib_qlinear_conv},
    {"QuantizeLinear", 1, contrib_quantize_linear},
};

}  // namespace

extern constexpr Family kQuantisationFamily{"Quantisation", kQuantisationRows};
extern constexpr Family kContribQuantisationFamily{"Quantisation", kContribQuantisationRows, "com.microsoft"};

Quantised quantised_input(Node& n, size_t first) {
  return {n.input(first), n.input(first + 1), n.optional_input(first + 2)};
}

Value single(Value parameter) {
  return parameter && product(parameter.shape()) == 1 ? reshape(parameter, {}) : parameter;
}

Value optional_scalar(Value parameter, std::string_view what) {
  return parameter ? scalar_of(parameter, what) : parameter;
}

Quantised quantise_dynamically(Value x) {
  require_float(x);
  x = cast(x, DType::kFloat32);
  // A NaN must not spoil the scale for the other elements. The range holds 0 in any case.
  const Value numbers = where(equals(x, x), x, 0);
  const auto extreme = [&](ReduceKind kind) { return reduce(kind, numbers, axis_range(0, x.rank()), false); };
  const Value least = minimum(extreme(ReduceKind::kMin), 0);
  const Value width = maximum(extreme(ReduceKind::kMax), 0) - least;
  const Value scale = where(equals(width, 0), 1, width / UINT8_MAX);
  const Value zero = quantize(-least, scale, {}, DType::kUInt8);
  return {quantize(x, scale, zero, DType::kUInt8), scale, zero};
}

Value matmul_sums(const Quantised& a, const Quantised& b) {
  require_least_rank(a.codes, 1, "the left matrix");
  require_least_rank(b.codes, 1, "the right matrix");
  const Value sums = integer_matmul(a.codes.rank() == 1 ? unsqueeze(a.codes, {0}) : a.codes,
                                    b.codes.rank() == 1 ? unsqueeze(b.codes, {1}) : b.codes,
                                    matrix_parameter(a.zero, a.codes, -1, "the left zero point"),
                                    matrix_parameter(b.zero, b.codes, -2, "the right zero point"));
  return without_vector_axes(sums, a.codes, b.codes);
}

Value matmul_scale(const Quantised& a, const Quantised& b) {
  require_float(a.scale);
  require_float(b.scale);
  const Value left = cast(matrix_parameter(a.scale, a.codes, -1, "the left scale"), DType::kFloat32);
  const Value right = cast(matrix_parameter(b.scale, b.codes, -2, "the right scale"), DType::kFloat32);
  return without_vector_axes(left * right, a.codes, b.codes);
}

Value matmul_to_float(const Quantised& a, const Quantised& b) {
  const Value sums = matmul_sums(a, b);
  return cast(sums, DType::kFloat32) * matmul_scale(a, b);
}

Value requantise(Value x, Value multiplier, Value zero, DType dtype) {
  const Value one = x.builder().scalar(1, DType::kFloat32);
  const Value scaled = cast(x, DType::kFloat32) * multiplier;
  if (!zero || zero.rank() == 0) return quantize(scaled, one, zero, dtype);
  return quantize(unary(scaled, UnaryKind::kRound) + cast(zero, DType::kFloat32), one, {}, dtype);
}

Value quantised_conv(Node& n, Value x) {
  const Quantised weights = quantised_input(n, 3);
  Value sums = conv_sums(n, {x, {}, n.optional_input(2)}, weights);
  const auto by_channel = [&](Value parameter, std::string_view what) {
    return channel_parameter(parameter, weights.codes, x.rank() - 1, what);
  };
  if (const Value bias = n.optional_input(8)) sums = sums + by_channel(bias, "the bias");
  const Value multiplier = scalar_of(n.input(1), "the input's scale") *
                           by_channel(weights.scale, "the weights' scale") /
                           scalar_of(n.input(6), "the output's scale");
  const Value zero = scalar_of(n.input(7), "the output's zero point");
  return requantise(sums, multiplier, zero, zero.dtype());
}

Value in_channel_order(Node& n, Value (*build)(Node& n, Value x)) {
  require_least_rank(n.input(0), 3, "the input");
  if (!n.flag("channels_last")) return build(n, n.input(0));
  return move_axis(build(n, move_axis(n.input(0), -1, 1)), 1, -1);
}

}  // namespace ferrule::onnx
