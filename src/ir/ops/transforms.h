// Operators in which a result depends on a whole row, or a whole matrix.
#pragma once

#include "base/kinds.h"
#include "ir/op.h"

namespace ferrule::ir {

/// Each element becomes the sum or the product of those up to it, or with `exclusive` of those before it.
struct Accumulate final : Op {
  ReduceKind kind = ReduceKind::kSum;
  int axis = 0;
  bool exclusive = false;
  /// From the axis's end.
  bool reverse = false;

  std::string_view name() const override { return "accumulate"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override { return product(node.output().shape()); }
};

/// The discrete Fourier transform of x [S..., N, 2] along N. The last axis holds the real and the imaginary
/// part. With `inverse` the exponent is positive; neither direction scales.
struct Fourier final : Op {
  bool inverse = false;

  std::string_view name() const override { return "fourier"; }
  std::string attributes() const override { return inverse ? "inverse" : "forward"; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override;
};

/// [S..., N, N] gives [S...].
struct Determinant final : Op {
  std::string_view name() const override { return "determinant"; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Size flops(const Node& node) const override;
};

Value accumulate(ReduceKind kind, Value x, int64_t axis, bool exclusive = false, bool reverse = false);
Value fourier(Value x, bool inverse);
Value determinant(Value x);

}  // namespace ferrule::ir
