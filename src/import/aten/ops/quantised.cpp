// Quantised tensors, held as plain integers beside their scales and zero points.
#include <limits>

#include "import/aten/operators.h"
#include "import/aten/promotion.h"
#include "import/common/formulas.h"
#include "ir/ops/matmul.h"
#include "ir/ops/quantize.h"
#include "ir/ops/reduce.h"

namespace ferrule::aten {
namespace {

/// How integers stand for floats: (code - zero) * scale. The zero point may be absent.
struct Coding {
  Value scale;
  Value zero;
  ir::Granularity granularity;
};

/// The arguments that a prefix such as "a_" names, numbers or tensors of one element.
Coding for_tensor(Call& c, std::string_view prefix = "") {
  const auto read = [&](std::string_view what, DType dtype) {
    const std::string name = fmt::format("{}{}", prefix, what);
    return scalar_of(converted(c.builder(), c.item(name), dtype), name);
  };
  return {read("scale", DType::kFloat64), read("zero_point", DType::kInt64)};
}

/// The second and third arguments, in that shape.
Coding in_shape(Call& c, const Shape& shape, const ir::Granularity& granularity) {
  const Value zero = c.optional_tensor(c.name_at(2));
  return {reshape(c.tensor(c.name_at(1)), shape), zero ? reshape(zero, shape) : zero, granularity};
}

/// x in the shape that its coding applies to.
struct Coded {
  Value x;
  Coding coding;
};

Coded per_tensor(Call& c, Value x) { return {x, for_tensor(c)}; }

Coded per_channel(Call& c, Value x) {
  const int axis = x.axis(c.integer("axis"));
  if (product(c.tensor(c.name_at(1)).shape()) == 1) return {x, in_shape(c, {}, {})};
  return {x, in_shape(c, {x.extent(axis)}, {axis})};
}

Coded in_rows(Call& c, Value x, const Size& rows, const Size& length) {
  return {reshape(x, {rows, length}), in_shape(c, {rows}, {0})};
}

Coded per_token(Call& c, Value x) {
  return in_rows(c, x, product(extents(x, 0, x.rank() - 1)), x.extent(-1));
}

Coded per_group(Call& c, Value x) {
  if (c.integer("group_size") < 1) fail("group_size cannot be {}", c.integer("group_size"));
  const Size length = min(c.integer("group_size"), max(x.extent(-1), 1));
  return in_rows(
      c, x, divide_evenly(c.builder(), product(x.shape()), length, "{} elements do not make groups of {}"),
      length);
}

Value decode(Value codes, const Coding& coding) {
  const Value zero =
      coding.zero && coding.zero.dtype() != codes.dtype() ? cast(coding.zero, DType::kFloat32) : coding.zero;
  const Value scale = is_half(coding.scale.dtype()) ? coding.scale : cast(coding.scale, DType::kFloat32);
  return dequantize(codes, scale, zero, coding.granularity);
}

/// Codes between the quant_min and quant_max that `prefix` names.
Value encode(Call& c, Value x, const Coding& coding, DType dtype, std::string_view prefix = "") {
  require_float(x);
  if (!is_integer(dtype)) unsupported("cannot quantise to {}", name_of(dtype));
  const auto aligned = [&](Value parameter) {
    parameter = cast(parameter, widened(x).dtype());
    return parameter.rank() == 0 ? parameter
                                 : with_trailing_axes(parameter, x.rank() - coding.granularity.axis);
  };
  const auto bound = [&](std::string_view what) {
    return scalar_of(converted(c.builder(), c.item(fmt::format("{}{}", prefix, what)), DType::kFloat64),
                     what);
  };
  const Value low = bound("quant_min");
  const Value high = bound("quant_max");
  // A division would now and then give another code than torch's product with the inverse.
  const Value steps = widened(x) * aligned(1 / widened(coding.scale));
  if (size_of(dtype) > 2) {
    const Value shifted = cast(unary(steps, UnaryKind::kRound) + aligned(coding.zero), DType::kFloat64);
    return cast(minimum(maximum(shifted, low), high), dtype);
  }
  Value y = quantize(steps, c.builder().scalar(1, steps.dtype()), cast(coding.zero, dtype), dtype,
                     coding.granularity);
  const ir::Range range = ir::integer_range(dtype, 8 * static_cast<int>(size_of(dtype)));
  if (uniform_value(low) != static_cast<double>(range.min)) y = maximum(y, cast(low, dtype));
  return uniform_value(high) != static_cast<double>(range.max) ? minimum(y, cast(high, dtype)) : y;
}

using Arrange = Coded (*)(Call& c, Value x);

template <Arrange kArrange>
Item quantize_op(Call& c) {
  const Value input = c.tensor("input");
  const Coded coded = kArrange(c, input);
  return reshape(encode(c, coded.x, coded.coding, c.dtype("dtype", DType::kInt8)), input.shape());
}

template <Arrange kArrange>
Item dequantize_op(Call& c) {
  // They only describe the input.
  c.ignore({"quant_min", "quant_max", "dtype"});
  const Value input = c.tensor("input");
  const Coded coded = kArrange(c, input);
  return cast(reshape(decode(coded.x, coded.coding), input.shape()),
              c.dtype("out_dtype", c.dtype("output_dtype", DType::kFloat32)));
}

template <Arrange kArrange>
Item fake_quantize(Call& c) {
  const Value input = c.tensor(c.name_at(0));
  const Coded coded = kArrange(c, input);
  if (is_float(coded.coding.zero.dtype())) unsupported("the zero points must be integers");
  return cast(decode(encode(c, coded.x, coded.coding, DType::kInt32), coded.coding), input.dtype());
}

/// The least and the most of the input along its axes from `first` on, stretched to take in 0.
struct Spread {
  Spread(Call& c, int first) {
    require_float(c.tensor("input"));
    const Value x = widened(c.tensor("input"));
    low = minimum(reduce(ReduceKind::kMin, x, axis_range(first, x.rank())), 0);
    high = maximum(reduce(ReduceKind::kMax, x, axis_range(first, x.rank())), 0);
  }

  Value low;
  Value high;
};

Value asymmetric_scale(const Spread& spread, double least, double most, double smallest) {
  return maximum((spread.high - spread.low) / (most - least), smallest);
}

Item choose_qparams(Call& c) {
  c.ignore({"dtype"});
  const Spread spread(c, 0);
  const double least = c.real("quant_min");
  const double most = c.real("quant_max");
  const Value scale = reshape(asymmetric_scale(spread, least, most, c.real("eps")), {1});
  const Value zero = minimum(least - unary(reshape(spread.low, {1}) / scale, UnaryKind::kRound), most);
  return Values{cast(scale, DType::kFloat64), cast(zero, DType::kInt64)};
}

Item choose_qparams_symmetric(Call& c) {
  const Spread spread(c, 0);
  const Value scale = maximum(-spread.low, spread.high) / ((c.real("quant_max") - c.real("quant_min")) / 2);
  const double zero = c.dtype("dtype", DType::kInt8) == DType::kUInt8 ? 128 : 0;
  return Values{reshape(cast(maximum(scale, c.real("eps")), DType::kFloat64), {1}),
                full(c.builder(), {1}, zero, DType::kInt64)};
}

constexpr double kLeastInt8 = -128;
constexpr double kMostInt8 = 127;

Item choose_qparams_per_token(Call& c) {
  constexpr double kSmallestSpread = 1e-5;
  if (c.dtype("dtype", DType::kInt8) != DType::kInt8) unsupported("dtype must be int8");
  const Spread spread(c, c.tensor("input").axis(-1));
  const Value scale = maximum(maximum(-spread.low, spread.high), kSmallestSpread) / kMostInt8;
  return Values{scale, full(c.builder(), scale.shape(), 0, scale.dtype())};
}

Item choose_qparams_per_token_asymmetric(Call& c) {
  // torch takes the range of int8 whatever this says.
  c.ignore({"dtype"});
  const Spread spread(c, c.tensor("input").axis(-1));
  const Value scale = asymmetric_scale(spread, kLeastInt8, kMostInt8, std::numeric_limits<float>::epsilon());
  const Value low = spread.low / scale;
  const Value high = spread.high / scale;
  // The end that lies nearer to 0 goes to its code exactly.
  const Value zero = where(low + high > -(kLeastInt8 + kMostInt8), kLeastInt8 - low, kMostInt8 - high);
  const Value code = unary(minimum(maximum(zero, kLeastInt8), kMostInt8), UnaryKind::kRound);
  return Values{cast(scale, DType::kFloat64), cast(code, DType::kInt64)};
}

Item add(Call& c) {
  c.ignore({"a_quant_min", "a_quant_max", "b_quant_min", "b_quant_max"});
  const Value sum = decode(c.tensor("a"), for_tensor(c, "a_")) + decode(c.tensor("b"), for_tensor(c, "b_"));
  return encode(c, sum, for_tensor(c, "out_"), c.tensor("a").dtype(), "out_");
}

/// A matrix's rows as floats. Each has one scale, or a row of them for groups of its columns.
Value decode_rows(Value codes, Value scales, Value zeros) {
  require_rank(codes, 2, "weight");
  if (scales.rank() == 1) return decode(codes, {scales, zeros, {0}});
  const Size group = ceil_div(codes.extent(1), max(scales.extent(1), 1));
  if (!group.is_constant()) unsupported("the shape of the weights must be known when compiling");
  return decode(codes, {scales, zeros, {1, group.constant()}});
}

/// Codes of fewer than 8 bits are stored with half their range added. Of 4-bit ones, the first is in the
/// upper half of a byte.
Value unpacked_rows(Value bytes, int bits) {
  const Size count = bytes.extent(1) * (8 / bits);
  Value codes = unpack(bytes, bits, count);
  if (bits == 4) codes = slice(reshape(codes, join(bytes.shape(), {2})), 2, 1, 2, -1);
  return reshape(cast(codes, DType::kInt8) - (1 << (bits - 1)), {bytes.extent(0), count});
}

/// Only the rows that are asked for become floats.
template <int kBits>
Item embedding(Call& c) {
  c.ignore({"weight_quant_min", "weight_quant_max"});
  const Value weight = c.tensor("weight");
  require_rank(weight, 2, "weight");
  const Value indices = checked_indices(c.tensor("indices"), weight.extent(0), "an index");
  const auto rows_of = [&](std::string_view name) {
    if (!c.has(name)) return Value();
    c.builder().require_equal(c.tensor(name).extent(0), weight.extent(0),
                              "there are parameters for {} rows, but {} rows");
    return gather(c.tensor(name), reshape(indices, {product(indices.shape())}), 0);
  };
  const Value codes = kBits == 8 ? rows_of("weight") : unpacked_rows(rows_of("weight"), kBits);
  const Value scales = rows_of("weight_scales");
  const Value y = decode_rows(codes, scales, rows_of("weight_zero_points"));
  return cast(reshape(y, join(indices.shape(), {y.extent(1)})), c.dtype("dtype", scales.dtype()));
}

template <bool kOutputsFirst>
Item mixed_product(Call& c) {
  const Value x = c.tensor(c.name_at(0));
  require_float(x);
  const Value weights =
      decode_rows(c.tensor(c.name_at(1)), c.tensor(c.name_at(2)), c.optional_tensor("weight_zero_points"));
  const Value y = matmul(cast(x, DType::kFloat32), kOutputsFirst ? transpose(weights, {1, 0}) : weights);
  return cast(y, c.dtype("dtype", x.dtype()));
}

constexpr Row kRows[] = {
    {"quantized_decomposed::quantize_per_tensor(Tensor input, float scale, int zero_point, int quant_min, "
     "int quant_max, ScalarType dtype)",
     quantize_op<per_tensor>},
    {"quantized_decomposed::quantize_per_tensor.tensor(Tensor input, Tensor scale, Tensor zero_point, int "
     "quant_min, int quant_max, ScalarType dtype)",
     quantize_op<per_tensor>},
    {"quantized_decomposed::quantize_per_tensor.tensor2(Tensor input, Tensor scale, Tensor zero_point, "
     "Tensor quant_min, Tensor quant_max, ScalarType dtype)",
     quantize_op<per_tensor>},
    {"quantized_decomposed::quantize_per_channel(Tensor input, Tensor scales, Tensor zero_points, int axis, "
     "int quant_min, int quant_max, ScalarType dtype)",
     quantize_op<per_channel>},
    {"quantized_decomposed::quantize_per_token(Tensor input, Tensor scales, Tensor zero_points, int "
     "quant_min, int quant_max, ScalarType dtype)",
     quantize_op<per_token>},
    {"quantized_decomposed::quantize_per_channel_group(Tensor input, Tensor scales, Tensor zero_points, int "
     "quant_min, int quant_max, ScalarType dtype, int group_size)",
     quantize_op<per_group>},
    {"quantized_decomposed::dequantize_per_tensor(Tensor input, float scale, int zero_point, int quant_min, "
     "int quant_max, ScalarType dtype, *, ScalarType? out_dtype=None)",
     dequantize_op<per_tensor>},
    {"quantized_decomposed::dequantize_per_tensor.tensor(Tensor input, Tensor scale, Tensor zero_point, int "
     "quant_min, int quant_max, ScalarType dtype, *, ScalarType? out_dtype=None)",
     dequantize_op<per_tensor>},
    {"quantized_decomposed::dequantize_per_tensor.tensor2(Tensor input, Tensor scale, Tensor zero_point, "
     "Tensor quant_min, Tensor quant_max, ScalarType dtype, *, ScalarType? out_dtype=None)",
     dequantize_op<per_tensor>},
    {"quantized_decomposed::dequantize_per_channel(Tensor input, Tensor scales, Tensor? zero_points, int "
     "axis, int quant_min, int quant_max, ScalarType dtype, *, ScalarType? out_dtype=None)",
     dequantize_op<per_channel>},
    {"quantized_decomposed::dequantize_per_token(Tensor input, Tensor scales, Tensor zero_points, int "
     "quant_min, int quant_max, ScalarType dtype, ScalarType output_dtype)",
     dequantize_op<per_token>},
    {"quantized_decomposed::dequantize_per_channel_group(Tensor input, Tensor scales, Tensor? zero_points, "
     "int quant_min, int quant_max, ScalarType dtype, int group_size, ScalarType output_dtype)",
     dequantize_op<per_group>},
    {"quantized_decomposed::choose_qparams.tensor(Tensor input, int quant_min, int quant_max, float eps, "
     "ScalarType dtype)",
     choose_qparams},
    {"quantized_decomposed::choose_qparams_symmetric.tensor(Tensor input, int quant_min, int quant_max, "
     "float eps, ScalarType dtype)",
     choose_qparams_symmetric},
    {"quantized_decomposed::choose_qparams_per_token(Tensor input, ScalarType dtype)",
     choose_qparams_per_token},
    {"quantized_decomposed::choose_qparams_per_token_asymmetric(Tensor input, ScalarType dtype)",
     choose_qparams_per_token_asymmetric},
    {"quantized_decomposed::add(Tensor a, float a_scale, int a_zero_point, int a_quant_min, int a_quant_max, "
     "Tensor b, float b_scale, int b_zero_point, int b_quant_min, int b_quant_max, float out_scale, int "
     "out_zero_point, int out_quant_min, int out_quant_max)",
     add},
    {"quantized_decomposed::embedding_byte(Tensor weight, Tensor weight_scales, Tensor? weight_zero_points, "
     "int weight_quant_min, int weight_quant_max, Tensor indices)",
     embedding<8>},
    {"quantized_decomposed::embedding_byte.dtype(Tensor weight, Tensor weight_scales, Tensor? "
     "weight_zero_points, int weight_quant_min, int weight_quant_max, Tensor indices, *, ScalarType? "
     "dtype=None)",
     embedding<8>},
    {"quantized_decomposed::embedding_4bit(Tensor weight, Tensor weight_scales, Tensor? weight_zero_points, "
     "int weight_quant_min, int weight_quant_max, Tensor indices)",
     embedding<4>},
    {"quantized_decomposed::embedding_4bit.dtype(Tensor weight, Tensor weight_scales, Tensor? "
     "weight_zero_points, int weight_quant_min, int weight_quant_max, Tensor indices, *, ScalarType? "
     "dtype=None)",
     embedding<4>},
    {"quantized_decomposed::embedding_2bit(Tensor weight, Tensor weight_scales, Tensor? weight_zero_points, "
     "int weight_quant_min, int weight_quant_max, Tensor indices)",
     embedding<2>},
    {"quantized_decomposed::embedding_2bit.dtype(Tensor weight, Tensor weight_scales, Tensor? "
     "weight_zero_points, int weight_quant_min, int weight_quant_max, Tensor indices, *, ScalarType? "
     "dtype=None)",
     embedding<2>},
    {"quantized_decomposed::mixed_mm(Tensor input, Tensor weight, Tensor weight_scales, Tensor? "
     "weight_zero_points)",
     mixed_product<false>},
    {"quantized_decomposed::mixed_linear(Tensor input, Tensor weight, Tensor weight_scales, Tensor? "
     "weight_zero_points, ScalarType? dtype=None)",
     mixed_product<true>},
    {"aten::_weight_int8pack_mm(Tensor self, Tensor mat2, Tensor scales)", mixed_product<true>},
    {"aten::fake_quantize_per_tensor_affine(Tensor self, float scale, int zero_point, int quant_min, int "
     "quant_max)",
     fake_quantize<per_tensor>},
    {"aten::fake_quantize_per_tensor_affine.tensor_qparams(Tensor self, Tensor scale, Tensor zero_point, int "
     "quant_min, int quant_max)",
     fake_quantize<per_tensor>},
    {"aten::fake_quantize_per_channel_affine(Tensor self, Tensor scale, Tensor zero_point, int axis, int "
     "quant_min, int quant_max)",
     fake_quantize<per_channel>},
};

}  // namespace

extern constexpr Family kQuantisedFamily{"Quantised tensors", kRows};

}  // namespace ferrule::aten
