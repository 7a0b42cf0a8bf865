// Constant integer weights, and how a narrow product takes them.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/compile/product.h"

namespace ferrule::cpu {

/// They stand for (codes - zero) * scale. The zeros and scales are [B, O]: for each block of rows, and each
/// output channel.
struct CodedWeights {
  /// int8 or uint8, shaped as the product's weights.
  ir::Tensor codes;
  int bits = 8;
  int output_axis = 0;
  /// How many rows share a scale, or 0 for all.
  int64_t block = 0;
  std::vector<int64_t> zeros;
  /// Empty for plain integers.
  std::vector<double> scales;

  int64_t outputs() const { return codes.shape()[static_cast<size_t>(output_axis)]; }
};

/// The weights of an integer product. Nothing unless they are constant, with one zero point for each output.
std::optional<CodedWeights> integer_weights(ir::Value codes, ir::Value zero, int output_axis);
/// Nothing unless they are such codes dequantised, in blocks that a kernel takes.
std::optional<CodedWeights> dequantised_weights(ir::Value weights, int output_axis);
/// int8 with a scale for each output. Nothing if one of the float32 weights is not finite.
std::optional<CodedWeights> quantise_weights(const ir::Tensor& weights, int output_axis);

/// Makes the call narrow, with these weights. False, with the call unchanged, if that form cannot take them.
bool give_weights(ProductCall& call, const CodedWeights& weights, fb::NarrowForm form, ir::Builder& builder);

}  // namespace ferrule::cpu
