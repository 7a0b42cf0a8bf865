// DequantizePacked: GGUF's block formats, but for the seven that index codebooks of whole vectors.
#include <algorithm>
#include <cmath>
#include <limits>

#include "import/onnx/element_types.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/indexing.h"
#include "ir/ops/quantize.h"

namespace ferrule::onnx {
namespace {

Value look_up(const std::vector<double>& table, Value indices, DType dtype = DType::kFloat32) {
  return gather(indices.builder().constant(ir::Tensor::from_reals(table, {std::ssize(table)}, dtype)),
                indices, 0);
}

Value bit_field(Value words, const ir::Operand& first, int count) {
  return binary(BinaryKind::kShiftRight, words, first) & ((int64_t{1} << count) - 1);
}

/// The float32 value of IEEE 754 numbers, given as integers.
Value float_of_bits(Value words, int exponent_bits, int fraction_bits) {
  const int largest = (1 << exponent_bits) - 1;
  std::vector<double> units;
  for (int exponent = 0; exponent < largest; ++exponent)
    units.push_back(std::ldexp(1, std::max(exponent, 1) - largest / 2 - fraction_bits));
  units.push_back(std::numeric_limits<double>::infinity());
  const Value exponent = bit_field(words, fraction_bits, exponent_bits);
  const Value fraction = bit_field(words, 0, fraction_bits);
  const Value digits = where(exponent > 0, fraction + (1 << fraction_bits), fraction);
  Value size = cast(digits, DType::kFloat64) * look_up(units, exponent, DType::kFloat64);
  size = where(equals(exponent, largest) & (fraction > 0), std::numeric_limits<double>::quiet_NaN(), size);
  return cast(where(bit_field(words, exponent_bits + fraction_bits, 1) > 0, -size, size), DType::kFloat32);
}

/// Bytes [blocks, size]. Each reader gives a row for each block, of int16 unless it reads floats.
struct Blocks {
  Value data;

  Value bytes(int64_t first, int64_t count) const {
    return cast(slice(data, 1, first, count), DType::kInt16);
  }
  Value signed_bytes(int64_t first, int64_t count) const {
    return cast(cast(slice(data, 1, first, count), DType::kInt8), DType::kInt16);
  }

  /// Each `run` of bytes gives the lowest `bits` of them all, then the next, and so on.
  Value fields(int64_t first, int64_t count, int bits, int64_t run) const {
    const Value runs = reshape(bytes(first, count), {data.extent(0), count / run, 1, run});
    const Value shifts = cast(positions(data.builder(), 8 / bits, 0, 2), DType::kInt16) * bits;
    return reshape(bit_field(runs, shifts, bits), {data.extent(0), count * 8 / bits});
  }

  /// `count` bytes give their first digits in base 3, then their second, and so on.
  Value ternary_digits(int64_t first, int64_t count, int digits) const {
    Values planes;
    // A byte is a fraction of 256, whose leading digit each multiplication by 3 removes.
    for (Value rest = bytes(first, count); std::ssize(planes) < digits; rest = (rest * 3) & UINT8_MAX)
      planes.push_back(bit_field(rest * 3, 8, 2));
    return concat(planes, 1);
  }

  Value word(int64_t first, int64_t count) const {
    const Value low = cast(bytes(first, 1), DType::kInt64);
    return count == 1 ? low : low + word(first + 1, count - 1) * 256;
  }
  Value half(int64_t first) const { return float_of_bits(word(first, 2), 5, 10); }
  Value single(int64_t first) const { return float_of_bits(word(first, 4), 8, 23); }
};

/// Each row of `codes` is cut into as many equal groups as `factors` has columns.
Value by_group(BinaryKind kind, Value codes, Value factors) {
  const Shape groups{codes.extent(0), factors.extent(1), floor_div(codes.extent(1), factors.extent(1))};
  return reshape(binary(kind, reshape(cast(codes, DType::kFloat32), groups), unsqueeze(factors, {2})),
                 codes.shape());
}

Value times(Value codes, Value scales) { return by_group(BinaryKind::kMul, codes, scales); }
Value less_floors(Value values, Value floors) { return by_group(BinaryKind::kSub, values, floors); }

Value nibbles(const Blocks& b, int64_t first) { return b.fields(first, 16, 4, 16); }
Value five_bits(const Blocks& b, int64_t first) {
  return nibbles(b, first + 4) + b.fields(first, 4, 1, 1) * 16;
}

Value nonlinear_levels(Value codes) {
  return look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                 cast(codes, DType::kInt32));
}

/// Twice the value of each float4e2m1.
Value doubled_float4(Value codes) {
  return look_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, cast(codes, DType::kInt32));
}

/// What a function makes of each byte.
Value map_bytes(Value bytes, double (*function)(int byte)) {
  std::vector<double> table;
  for (int byte = 0; byte <= UINT8_MAX; ++byte) table.push_back(function(byte));
  return look_up(table, cast(bytes, DType::kInt32));
}

double halved_e8m0(int byte) { return std::ldexp(1, byte - 128); }

/// Unsigned, and 0 in place of NaN.
double halved_e4m3(int byte) {
  const int exponent = byte / 8 % 16;
  return byte == INT8_MAX ? 0 : std::ldexp(byte % 8 + (exponent > 0 ? 8 : 0), std::max(exponent, 1) - 11);
}

Value q2_k(const Blocks& b) {
  const Value both = b.bytes(0, 16);
  return less_floors(times(b.fields(16, 64, 2, 32), times(bit_field(both, 0, 4), b.half(80))),
                     times(bit_field(both, 4, 4), b.half(82)));
}

Value q3_k(const Blocks& b) {
  const Value scales = b.fields(96, 8, 4, 8) + b.fields(104, 4, 2, 4) * 16 - 32;
  return times(b.fields(32, 64, 2, 32) + b.fields(0, 32, 1, 32) * 4 - 4, times(scales, b.half(108)));
}

/// Q4_K and Q5_K have eight scales and eight floors of six bits each, in bytes 4 to 15.
Value with_six_bit_scales(const Blocks& b, Value codes) {
  const auto eight = [&](int64_t first, int nibble) {
    const Value early = b.bytes(first, 4);
    const Value late = bit_field(b.bytes(12, 4), 4 * nibble, 4) + bit_field(early, 6, 2) * 16;
    return ir::concat({bit_field(early, 0, 6), late}, 1);
  };
  return less_floors(times(codes, times(eight(4, 0), b.half(0))), times(eight(8, 1), b.half(2)));
}

Value q4_k(const Blocks& b) { return with_six_bit_scales(b, b.fields(16, 128, 4, 32)); }
Value q5_k(const Blocks& b) {
  return with_six_bit_scales(b, b.fields(48, 128, 4, 32) + b.fields(16, 32, 1, 32) * 16);
}

Value q6_k(const Blocks& b) {
  return times(b.fields(0, 128, 4, 64) + b.fields(128, 64, 2, 32) * 16 - 32,
               times(b.signed_bytes(192, 16), b.half(208)));
}

Value iq4_xs(const Blocks& b) {
  const Value scales = b.fields(4, 4, 4, 1) + b.fields(2, 2, 2, 1) * 16 - 32;
  return times(nonlinear_levels(b.fields(8, 128, 4, 16)), times(scales, b.half(0)));
}

Value tq1_0(const Blocks& b) {
  const Values digits{b.ternary_digits(0, 32, 5), b.ternary_digits(32, 16, 5), b.ternary_digits(48, 4, 4)};
  return times(concat(digits, 1) - 1, b.half(52));
}

Value q1_0(const Blocks& b) { return times(b.fields(2, 16, 1, 1) * 2 - 1, b.half(0)); }
Value q2_0(const Blocks& b) { return times(b.fields(2, 16, 2, 1) - 1, b.half(0)); }
Value q4_0(const Blocks& b) { return times(nibbles(b, 2) - 8, b.half(0)); }
Value q4_1(const Blocks& b) { return times(nibbles(b, 4), b.half(0)) + b.half(2); }
Value q5_0(const Blocks& b) { return times(five_bits(b, 2) - 16, b.half(0)); }
Value q5_1(const Blocks& b) { return times(five_bits(b, 4), b.half(0)) + b.half(2); }
Value q8_0(const Blocks& b) { return times(b.signed_bytes(2, 32), b.half(0)); }
Value q8_1(const Blocks& b) { return times(b.signed_bytes(4, 32), b.half(0)); }
Value q8_k(const Blocks& b) { return times(b.signed_bytes(4, 256), b.single(0)); }
Value tq2_0(const Blocks& b) { return times(b.fields(0, 64, 2, 32) - 1, b.half(64)); }
Value iq4_nl(const Blocks& b) { return times(nonlinear_levels(nibbles(b, 2)), b.half(0)); }
Value mxfp4(const Blocks& b) {
  return times(doubled_float4(nibbles(b, 1)), map_bytes(b.bytes(0, 1), halved_e8m0));
}
Value nvfp4(const Blocks& b) {
  return times(doubled_float4(b.fields(4, 32, 4, 8)), map_bytes(b.bytes(0, 4), halved_e4m3));
}

struct BlockFormat {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  Value (*decode)(const Blocks&);
};

constexpr BlockFormat kBlockFormats[] = {
    {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs}, {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},   {"gguf:q1_0", 128, 18, q1_0},      {"gguf:q2_0", 64, 18, q2_0},
    {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},     {"gguf:q4_0", 32, 18, q4_0},
    {"gguf:q4_1", 32, 20, q4_1},     {"gguf:q4_k", 256, 144, q4_k},     {"gguf:q5_0", 32, 22, q5_0},
    {"gguf:q5_1", 32, 24, q5_1},     {"gguf:q5_k", 256, 176, q5_k},     {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_0", 32, 34, q8_0},     {"gguf:q8_1", 32, 36, q8_1},       {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:tq1_0", 256, 54, tq1_0},  {"gguf:tq2_0", 256, 66, tq2_0},
};

Value dequantize_packed(Node& n) {
  const std::string_view name = n.text("format");
  const auto* format = std::ranges::find(kBlockFormats, name, &BlockFormat::name);
  if (format == std::end(kBlockFormats)) unsupported("the format {} is not supported", in_quotes(name));
  const Value x = n.input(0);
  if (x.dtype() != DType::kUInt8) fail("the input must be uint8, not {}", name_of(x.dtype()));
  require_rank(x, 1, "the input");
  const Integers shape = n.integers("shape");
  const int64_t blocks = ir::checked_count(shape) / format->elements;
  if (shape.empty() || shape.back() % format->elements != 0)
    fail("the shape's last size must be a multiple of {}", format->elements);
  n.builder().require_equal(x.extent(0), blocks * format->bytes,
                            "the input has {} bytes, but the shape needs {}");
  const DType dtype = to_dtype(n.integer("output_dtype", static_cast<int64_t>(DType::kFloat32)));
  if (!is_float(dtype)) fail("output_dtype must be a float type, not {}", name_of(dtype));
  const Value values = format->decode({hold(reshape(x, {blocks, format->bytes}))});
  return cast(reshape(values, ir::to_shape(shape)), dtype);
}

constexpr Operator kGgufBlocksRows[] = {{"DequantizePacked", 29, dequantize_packed}};

}  // namespace

extern constexpr Family kGgufBlocksFamily{"GGUF blocks", kGgufBlocksRows};

}  // namespace ferrule::onnx
