#pragma once

#include "ir/op.h"

namespace ferrule::ir {

/// softmax(q k' * scale + mask) v. Inputs: q [B, H, S, D], k [B, H, T, D], v [B, H, T, E], and optionally a
/// mask that broadcasts to [B, H, S, T].
struct Attention final : Op {
  float scale = 1;
  /// Weights that are NaN count as 0, as where a query sees no key.
  bool zeroes_nan = false;
  /// Limits that to the rows whose scores are all minus infinity, so that a NaN among the scores goes on.
  bool only_hidden = false;

  std::string_view name() const override { return "attention"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override;
  Values decompose(const Node& node) const override;
};

/// Attention within each of the sequences that lie end to end along S. Inputs: q, k and v with B = 1 and S =
/// T, and the int64 lengths. Only a packed form has it, and so only the CPU.
struct PackedAttention final : Op {
  Attention each;
  Size longest;

  std::string_view name() const override { return "packed_attention"; }
  std::string attributes() const override { return each.attributes(); }
  Shape sizes() const override { return {longest}; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Size flops(const Node& node) const override;
};

Value attention(Value q, Value k, Value v, Value mask, float scale, bool zeroes_nan = false,
                bool only_hidden = false);

/// The `weights` that a softmax made of `scores`, with zeros in the rows whose scores are all minus infinity.
Value zero_hidden_rows(Value weights, Value scores);

}  // namespace ferrule::ir
