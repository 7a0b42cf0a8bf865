#pragma once

#include "ir/op.h"

namespace ferrule::ir {

/// The same bits, as elements of another type of the same width.
struct BitCast final : Op {
  DType dtype = DType::kNone;

  std::string_view name() const override { return "bit_cast"; }
  std::string attributes() const override { return name_of(dtype); }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Value simplify(const Values& inputs) const override;
  AxisMap axes(const Node& node) const override;
};

/// A bool holds only 0 or 1, so any other byte becomes true.
Value reinterpret(Value x, DType dtype);

}  // namespace ferrule::ir
