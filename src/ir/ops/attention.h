#pragma once

#include "ir/op.h"

namespace ferrule::ir {

/// softmax(q k' * scale + mask) v. Inputs: q [B, H, S, D], k [B, H, T, D], v [B, H, T, E], and optionally a
/// mask that broadcasts to [B, H, S, T].
struct Attention final : Op {
  float scale = 1;

  std::string_view name() const override { return "attention"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override;
  Values decompose(const Node& node) const override;
};

Value attention(Value q, Value k, Value v, Value mask, float scale);

}  // namespace ferrule::ir
