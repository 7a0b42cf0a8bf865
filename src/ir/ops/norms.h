// Composites that normalise rows.
#pragma once

#include "ir/op.h"

namespace ferrule::ir {

struct Softmax final : Op {
  int axis = 0;
  bool log = false;

  std::string_view name() const override { return "softmax"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override { return 4 * product(node.output().shape()); }
  Values decompose(const Node& node) const override;
};

/// (x - mean) / sqrt(variance + epsilon) * scale + bias, over the last axis. Inputs: x, and optionally scale
/// and bias, which are vectors of that axis's extent. With `rms` the mean is taken as 0.
struct Norm final : Op {
  float epsilon = 0;
  bool rms = false;

  std::string_view name() const override { return "norm"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override { return 6 * product(node.output().shape()); }
  Values decompose(const Node& node) const override;
};

Value softmax(Value x, int64_t axis, bool log = false);
/// Normalises over the axes from `first_axis` on, with no scale or bias: a pass folds those in.
Value normalize(Value x, int64_t first_axis, float epsilon, bool rms = false);

}  // namespace ferrule::ir
