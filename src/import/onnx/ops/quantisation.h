// What the families of quantised operators share.
#pragma once

#include <string_view>

#include "import/onnx/node.h"

namespace ferrule::onnx {

/// Integers that stand for (codes - zero) * scale. The zero point may be absent, and so may the scale where
/// only the integers are used.
struct Quantised {
  Value codes;
  Value scale;
  Value zero;
};

/// Three inputs in a row: the codes, the scale and the optional zero point.
Quantised quantised_input(Node& n, size_t first);

/// With rank 0 if it has one element. An absent value stays so.
Value single(Value parameter);
/// As scalar_of, but an absent value stays so.
Value optional_scalar(Value parameter, std::string_view what);

/// As DynamicQuantizeLinear does it.
Quantised quantise_dynamically(Value x);

/// The int32 product of two matrices' codes, whose zero points may be by row for `a` and by column for `b`.
Value matmul_sums(const Quantised& a, const Quantised& b);
/// What a unit of those sums stands for, in float32. It broadcasts to them.
Value matmul_scale(const Quantised& a, const Quantised& b);
/// The two multiplied.
Value matmul_to_float(const Quantised& a, const Quantised& b);

/// round(x * multiplier) + zero, in float32 as ONNX Runtime has it, and saturated to `dtype`.
Value requantise(Value x, Value multiplier, Value zero, DType dtype);

/// ONNX's QLinearConv of `x`, with the node's other inputs and attributes.
Value quantised_conv(Node& n, Value x);

/// `build` of a node's first input with its channels second, and the result back in the order that the
/// attribute channels_last gives.
Value in_channel_order(Node& n, Value (*build)(Node& n, Value x));

}  // namespace ferrule::onnx
