#pragma once

#include <optional>

#include "format/kernels_generated.h"
#include "ir/ops.h"

namespace ferrule::cpu {

/// The attributes of NarrowConv.
struct Narrowing {
  fb::NarrowForm form = fb::NarrowForm::Integers;
  bool has_nibbles = false;
  int block = 0;
  int y_zero = 0;
  /// It stands for a product of floats, so nothing counts on the order in which its scales are applied.
  bool may_rescale = false;
};

/// A float32 Conv, or a MatMul by a constant matrix, with the epilogue of format/kernels.fbs.
struct Product final : ir::Op {
  /// The gate [1, C, 1...] multiplies x. Those after it are NarrowConv's, and block parameters are [B, O].
  enum Input : size_t {
    kX,
    kWeights,
    kBias,
    kSlope,
    kBefore,
    kAfter,
    kGate,
    kBlockScales,
    kBlockZeros,
    kZeros,
    kOffsets,
    kScales,
    kInputScales,
    kInputZeros,
    kInputCount
  };

  /// Null for a MatMul.
  std::shared_ptr<const ir::Conv> conv;
  /// With this the weights are constant: float32 for bfloat16, and else int8.
  std::optional<Narrowing> narrow;
  ir::Function activation;
  ir::Type type;
  ir::Size product_flops;

  int channel_axis() const { return conv ? 1 : static_cast<int>(type.shape.size()) - 1; }
  bool is_depthwise(ir::Value weights) const {
    return conv && conv->groups > 1 && weights.extent(0) == conv->groups && weights.extent(1) == 1;
  }

  std::string_view name() const override { return "product"; }
  std::string attributes() const override;
  ir::Shape sizes() const override { return conv ? conv->sizes() : ir::Shape(); }
  std::vector<ir::Type> infer(const ir::Values& /*inputs*/, ir::Builder& /*builder*/) const override {
    return {type};
  }
  ir::Size flops(const ir::Node& /*node*/) const override { return product_flops; }
};

/// A product with all its inputs, for a rewrite to change.
struct ProductCall {
  Product op;
  ir::Values inputs;

  bool is_activated() const {
    return op.activation.kind != UnaryKind::kIdentity || inputs[Product::kSlope] || inputs[Product::kAfter];
  }
  ir::Value add_to(ir::Builder& builder) const { return builder.add_one(op, inputs); }
};

/// A Product; or a Conv of any type, or a float32 MatMul by a constant matrix, as one with no epilogue.
std::optional<ProductCall> as_product(const ir::Node* node);

/// The ConvChain of format/kernels.fbs. Its inputs are that step's, with plain weights.
struct ProductChain final : ir::Op {
  static constexpr size_t kInputsPerStage = 3;

  std::vector<Product> stages;

  std::string_view name() const override { return "product_chain"; }
  std::string attributes() const override;
  ir::Shape sizes() const override;
  std::vector<ir::Type> infer(const ir::Values& /*inputs*/, ir::Builder& /*builder*/) const override {
    return {stages.back().type};
  }
  ir::Size flops(const ir::Node& node) const override;
};

/// Whether each output position lies over the input position of the same index, with a window around it.
bool keeps_positions(const ir::Conv& conv);
bool is_pointwise(const ir::Conv& conv);

}  // namespace ferrule::cpu
