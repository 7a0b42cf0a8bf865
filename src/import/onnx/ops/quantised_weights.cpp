// ONNX Runtime's products and look-ups whose weights are quantised.

#include "import/onnx/narrow_integers.h"
#include "import/onnx/ops/common.h"
#include "import/onnx/ops/microsoft_attention.h"
#include "import/onnx/ops/quantisation.h"
#include "ir/ops/indexing.h"
#include "ir/ops/matmul.h"
#include "ir/ops/quantize.h"

namespace ferrule::onnx {
namespace {

Value plus_bias(Value y, Value bias) {
  if (!bias) return y;
  require_fits(bias, y.shape(), "the bias");
  return y + cast(bias, y.dtype());
}

Value dynamic_quantize_matmul(Node& n) {
  return plus_bias(matmul_to_float(quantise_dynamically(n.input(0)), quantised_input(n, 1)),
                   n.optional_input(4));
}

Value matmul_integer_to_float(Node& n) {
  const Quantised a{n.input(0), n.input(2), n.optional_input(4)};
  const Quantised b{n.input(1), n.input(3), n.optional_input(5)};
  return cast(plus_bias(matmul_to_float(a, b), n.optional_input(6)), a.scale.dtype());
}

Value qgemm(Node& n) {
  Quantised a = quantised_input(n, 0);
  Quantised b = quantised_input(n, 3);
  require_rank(a.codes, 2, "A");
  require_rank(b.codes, 2, "B");
  if (n.flag("transA")) a.codes = transpose(a.codes, {1, 0});
  if (n.flag("transB")) b.codes = transpose(b.codes, {1, 0});
  a.scale = scalar_of(a.scale, "A's scale") * n.real("alpha", 1);
  const Value sums = plus_bias(matmul_sums(a, b), n.optional_input(6));
  Value multiplier = matmul_scale(a, b);
  if (const Value scale = n.optional_input(7))
    multiplier = multiplier / scalar_of(scale, "the output's scale");
  const Value zero = optional_scalar(n.optional_input(8), "the output's zero point");
  return zero ? requantise(sums, multiplier, zero, zero.dtype()) : cast(sums, DType::kFloat32) * multiplier;
}

Values quantised_attention(Node& n) {
  const Quantised x{n.input(0), n.input(3), n.optional_input(6)};
  const Quantised weights{n.input(1), n.input(4), n.optional_input(7)};
  require_rank(weights.codes, 2, "the weights");
  const Value qkv = cast(plus_bias(matmul_to_float(x, weights), n.input(2)), x.scale.dtype());
  return attend_projected(n, qkv, n.optional_input(5), n.optional_input(8), {});
}

int code_bits(Node& n) {
  const int64_t bits = n.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported("bits is {}, but must be 2, 4 or 8", bits);
  return static_cast<int>(bits);
}

/// The first `count` codes in each row of bytes.
Value codes_in(Value bytes, int bits, const Size& count) {
  if (bits < 8) return unpack(bytes, bits, count);
  if (bytes.dtype() != DType::kUInt8) fail("packed integers must be uint8, not {}", name_of(bytes.dtype()));
  bytes.builder().require(less_equal(count, bytes.extent(-1)), "a row has {} bytes, but needs {}",
                          {bytes.extent(-1), count});
  return slice(bytes, -1, 0, count);
}

Value middle_code(ir::Builder& builder, int bits) { return builder.scalar(1 << (bits - 1), DType::kUInt8); }

/// MatMulNBits's weights as float32 [N, K].
Value block_weights(Node& n, int64_t outputs, int64_t depth) {
  const int bits = code_bits(n);
  const int64_t block = positive_integer(n, "block_size");
  const Size blocks = ir::ceil_div(depth, block);
  const auto packed_rows = [&](Value bytes, const Size& count) {
    return reshape(bytes, {outputs, ceil_div(count * bits, 8)});
  };
  const Value codes = codes_in(packed_rows(n.input(1), blocks * block), bits, depth);
  const Value scales = reshape(n.input(2), {outputs, blocks});
  Value zeros = n.optional_input(3);
  if (!zeros) {
    zeros = middle_code(n.builder(), bits);
  } else if (is_float(zeros.dtype())) {
    zeros = reshape(zeros, {outputs, blocks});
  } else {
    zeros = codes_in(packed_rows(zeros, blocks), bits, blocks);
  }
  Value groups = n.optional_input(4);
  if (!groups) return dequantize(codes, scales, zeros, {1, block});

  require_rank(groups, 1, "g_idx");
  n.builder().require(less_equal(depth, groups.extent(0)), "g_idx has {} entries for {} rows",
                      {groups.extent(0), depth});
  groups = slice(groups, 0, 0, depth);
  return dequantize(codes, gather(scales, groups, 1), zeros.rank() > 0 ? gather(zeros, groups, 1) : zeros,
                    {1, 1});
}

Value matmul_n_bits(Node& n) {
  // It allows a coarser computation, and never asks for one.
  n.ignore({"accuracy_level"});
  if (n.integer("weight_prepacked", 0) != 0) unsupported("its weights are packed for one kind of GPU");
  const Value a = n.input(0);
  require_float(a);
  require_least_rank(a, 1, "A");
  const int64_t outputs = bounded_integer(n, "N", 0);
  const int64_t depth = bounded_integer(n, "K", 0);
  Value y;
  if (is_absent(n.input(1))) {
    // Empty weights stand for a projection that the model does without.
    n.ignore({"bits", "block_size"});
    y = full(n.builder(), join(extents(a, 0, a.rank() - 1), {outputs}), 0, DType::kFloat32);
  } else {
    y = matmul(cast(a, DType::kFloat32), transpose(block_weights(n, outputs, depth), {1, 0}));
  }
  return cast(plus_bias(y, n.optional_input(5)), a.dtype());
}

/// Picks packed rows before it unpacks them, where it can, since a table is far larger than what is read of
/// it.
Value gather_codes(Value table, Value indices, int axis) {
  const auto* packing = table.made_by<ir::Unpack>();
  if (packing == nullptr || axis == table.rank() - 1) return gather(table, indices, axis);
  return unpack(gather(table.node()->input(0), indices, axis), packing->bits, packing->count,
                packing->is_signed);
}

/// GatherBlockQuantized's table, with one code to an element.
Quantised block_table(Node& n) {
  Quantised table{n.input(0), n.input(2), n.optional_input(3)};
  require_least_rank(table.codes, 1, "the data");
  require_rank(table.scale, table.codes.rank(), "the scales");
  if (table.zero) require_rank(table.zero, table.codes.rank(), "the zero points");
  const int bits = code_bits(n);
  if (table.codes.dtype() != DType::kUInt8 || narrow_type(table.codes)) return table;
  table.codes = codes_in(table.codes, bits, table.codes.extent(-1) * (8 / bits));
  table.zero =
      table.zero ? codes_in(table.zero, bits, table.scale.extent(-1)) : middle_code(n.builder(), bits);
  return table;
}

Value gather_block_quantized(Node& n) {
  const Quantised table = block_table(n);
  const int axis = table.codes.axis(n.integer("gather_axis", 0));
  const int blocked = table.codes.axis(n.integer("quantize_axis", 1));
  const int64_t block = positive_integer(n, "block_size", 128);
  require_integers(n.input(1), "the indices");

  const Value extent = size_scalar(n.builder(), table.codes.extent(axis));
  Value indices = cast(n.input(1), DType::kInt64);
  const Value is_inside = (indices >= -extent) & (indices < extent);
  indices = where(is_inside, where(indices < 0, indices + extent, indices), 0);
  const auto parameter = [&](Value all) {
    if (!all || all.rank() == 0) return all;
    n.builder().require_equal(all.extent(axis),
                              ceil_div(table.codes.extent(axis), axis == blocked ? block : 1),
                              "the scales or zero points have {} entries where {} are needed");
    return gather_codes(all, axis == blocked ? indices / block : indices, axis);
  };
  ir::Granularity granularity{0, 1};
  if (axis != blocked) granularity = {blocked < axis ? blocked : blocked + indices.rank() - 1, block};
  const Value codes = gather_codes(table.codes, indices, axis);
  const Value scales = parameter(table.scale);
  const Value y = dequantize(codes, scales, parameter(table.zero), granularity);
  // Unlike Gather, it gives zeros for an index that is out of range.
  return cast(where(with_trailing_axes(is_inside, y.rank() - axis), y, 0), table.scale.dtype());
}

constexpr Operator kQuantisedWeightsRows[] = {
    {"DynamicQuantizeMatMul", 1, dynamic_quantize_matmul},
    {"GatherBlockQuantized", 1, gather_block_quantized},
    {"MatMulIntegerToFloat", 1, matmul_integer_to_float},
    {"MatMulNBits", 1, matmul_n_bits},
    {"QAttention", 1, quantised_attention},
    {"QGemm", 1, qgemm},
};

}  // namespace

extern constexpr Family kQuantisedWeightsFamily{"Quantised weights", kQuantisedWeightsRows, "com.microsoft"};

}  // namespace ferrule::onnx
