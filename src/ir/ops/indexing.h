// Operators that pick elements by run-time indices, which are int32 or int64. A negative index counts from
// the end, and one out of range fails the call.
#pragma once

#include "base/kinds.h"
#include "ir/op.h"

namespace ferrule::ir {

/// Inputs: data, indices. The indices' axes take the place of `axis`.
struct Gather final : Op {
  int axis = 0;

  std::string_view name() const override { return "gather"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Value simplify(const Values& inputs) const override;
  bool only_moves(size_t input) const override { return input == 0; }
  AxisMap axes(const Node& node) const override;
};

/// Inputs: data [E1..Ek, T...], then k indices of one type that broadcast to a shape S. Gives [S..., T...].
struct Index final : Op {
  std::string_view name() const override { return "index"; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  bool only_moves(size_t input) const override { return input == 0; }
};

/// Inputs: data [E1..Ek, T...], updates [S..., T...], then k indices as for Index. Gives the updated data.
struct Scatter final : Op {
  ScatterKind kind = ScatterKind::kReplace;

  std::string_view name() const override { return "scatter"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  bool only_moves(size_t input) const override { return input < 2 && kind == ScatterKind::kReplace; }
};

Value gather(Value data, Value indices, int64_t axis);
Value index(Value data, const Values& indices);
Value scatter(Value data, Value updates, const Values& indices, ScatterKind kind = ScatterKind::kReplace);

}  // namespace ferrule::ir
