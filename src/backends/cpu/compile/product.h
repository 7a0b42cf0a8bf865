#pragma once

#include "ir/ops.h"

namespace ferrule::cpu {

/// A float32 Conv, or a MatMul by a constant matrix, with the epilogue of format/kernels.fbs.
struct Product final : ir::Op {
  enum Input : size_t { kX, kWeights, kBias, kSlope, kBefore, kAfter, kInputCount };

  /// Null for a MatMul.
  std::shared_ptr<const ir::Conv> conv;
  ir::Function activation;
  ir::Type type;
  ir::Size product_flops;

  int channel_axis() const { return conv ? 1 : static_cast<int>(type.shape.size()) - 1; }

  std::string_view name() const override { return "product"; }
  std::string attributes() const override {
    return (conv ? conv->attributes() : "matmul") + " " + activation.to_string();
  }
  ir::Shape sizes() const override { return conv ? conv->sizes() : ir::Shape(); }
  std::vector<ir::Type> infer(const ir::Values& /*inputs*/, ir::Builder& /*builder*/) const override {
    return {type};
  }
  ir::Size flops(const ir::Node& /*node*/) const override { return product_flops; }
};

/// A Conv of any type, or a float32 MatMul by a constant matrix, as a Product with no epilogue; else nothing.
std::optional<Product> as_product(const ir::Node& node);

}  // namespace ferrule::cpu
