#pragma once

#include "ir/op.h"

namespace ferrule::ir {

/// [..., M, K] times [..., K, N]. The leading axes broadcast.
struct MatMul final : Op {
  std::string_view name() const override { return "matmul"; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override;
};

/// As NumPy's, so either side may also be a vector.
Value matmul(Value a, Value b);

}  // namespace ferrule::ir
