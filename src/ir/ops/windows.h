// Operators that slide windows over the 1 to 3 spatial axes of x [N, C, spatial...].
#pragma once

#include "base/kinds.h"
#include "ir/op.h"

namespace ferrule::ir {

/// Inputs: x, weights [O, C / groups, window sizes...], and optionally a bias [O]. Padding may be negative.
///
/// If `transposed`, the weights have that same shape, and tap t of input i adds to output
/// i * stride + t * dilation - pad_before; padding then crops the output.
struct Conv final : Op {
  std::vector<Window> windows;
  int64_t groups = 1;
  bool transposed = false;

  std::string_view name() const override { return "conv"; }
  std::string attributes() const override;
  Shape sizes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override;
};

/// Taps in the padding are left out. With `with_places`, a second output holds the int64 row-major position,
/// within the spatial axes, of each window's first largest tap.
struct Pool final : Op {
  PoolKind kind = PoolKind::kMax;
  std::vector<Window> windows;
  /// Also keeps a last window that runs past the padded end, if it starts before the padding after.
  bool round_up = false;
  bool with_places = false;

  std::string_view name() const override { return "pool"; }
  std::string attributes() const override;
  Shape sizes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override;
};

Value conv(Value x, Value weights, Value bias, const Conv& attributes);
Values pool(Value x, const Pool& attributes);

}  // namespace ferrule::ir
