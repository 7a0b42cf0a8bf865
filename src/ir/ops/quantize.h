// Quantised tensors: the ways between them and floats, and their exact products.
#pragma once

#include "ir/op.h"
#include "ir/ops/windows.h"

namespace ferrule::ir {

/// An operator that runs on every call even if its inputs are constants, so that weights stay small in a
/// file.
struct NeverFolded : Op {};

/// Which scale and zero point each element of a tensor takes. One of rank 0 serves every element.
struct Granularity {
  int axis = 0;
  /// 0 for a vector along `axis`. Otherwise they have the tensor's shape, but with one entry for each block
  /// of this many along `axis`. The last block may be short.
  int64_t block = 0;

  std::string to_string() const;
};

/// round(x / scale) + zero, saturated to `bits` bits. Halves go to even. Inputs: x and the scale, of the one
/// float type in which they are divided, and optionally the zero point.
struct Quantize final : Op {
  Granularity granularity;
  DType dtype = DType::kUInt8;
  /// At most those of `dtype`, which is of 8 or 16.
  int bits = 8;

  std::string_view name() const override { return "quantize"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override { return product(node.output().shape()); }
  Values decompose(const Node& node) const override;
};

/// (x - zero) * scale, in float32. Inputs: the integers x, a float scale, and optionally the zero point,
/// which is of x's type or a float.
struct Dequantize final : NeverFolded {
  Granularity granularity;

  std::string_view name() const override { return "dequantize"; }
  std::string attributes() const override { return granularity.to_string(); }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override { return product(node.output().shape()); }
  Values decompose(const Node& node) const override;
};

/// From uint8 [..., B] to the first `count` integers of each row, one to a byte. Each has 2 or 4 bits, and
/// the first is in a byte's lowest.
struct Unpack final : NeverFolded {
  int bits = 4;
  bool is_signed = false;
  Size count;

  std::string_view name() const override { return "unpack"; }
  std::string attributes() const override;
  Shape sizes() const override { return {count}; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Values decompose(const Node& node) const override;
};

/// (a - a's zero) times (b - b's zero) as for MatMul, in int32. Inputs: a and b, of 8 bits, and optionally
/// their zero points, which broadcast to them and have one entry along the summed axis.
struct IntegerMatMul final : Op {
  std::string_view name() const override { return "integer_matmul"; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override;
  Values decompose(const Node& node) const override;
};

/// The same for a Conv that is not transposed. x has one zero point, for which its padding stands. The
/// weights have one, or [O, 1, ...].
struct IntegerConv final : Op {
  Conv conv;

  std::string_view name() const override { return "integer_conv"; }
  std::string attributes() const override { return conv.attributes(); }
  Shape sizes() const override { return conv.sizes(); }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override { return conv.axes(node); }
  Size flops(const Node& node) const override { return conv.flops(node); }
  Values decompose(const Node& node) const override;
};

/// Its input, as a value that is not a constant. It keeps what is computed from weights from being folded,
/// and a backend removes it when its last rewrite that folds is done.
struct Hold final : NeverFolded {
  std::string_view name() const override { return "hold"; }
  std::vector<Type> infer(const Values& inputs, Builder& /*builder*/) const override {
    return {inputs[0].type()};
  }
  bool only_moves(size_t /*input*/) const override { return true; }
};

/// With all the bits of `dtype`, unless fewer are given.
Value quantize(Value x, Value scale, Value zero, DType dtype, const Granularity& granularity = {},
               int bits = 0);
Value dequantize(Value x, Value scale, Value zero, const Granularity& granularity = {});
Value unpack(Value bytes, int bits, const Size& count, bool is_signed = false);
Value integer_matmul(Value a, Value b, Value a_zero, Value b_zero);
Value integer_conv(Value x, Value weights, Value x_zero, Value weights_zero, const Conv& attributes);
/// Only a constant of several elements needs it; any other value is returned as it is.
Value hold(Value x);

/// The integers that fit `bits` bits, signed if `dtype` is.
Range integer_range(DType dtype, int bits);

/// Whether a node is one of this file's composites.
bool is_quantised(const Node& node);

}  // namespace ferrule::ir
