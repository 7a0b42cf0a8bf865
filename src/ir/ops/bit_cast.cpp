#include "ir/ops/bit_cast.h"

#include "ir/builder.h"
#include "ir/ops/elementwise.h"

namespace ferrule::ir {

std::vector<Type> BitCast::infer(const Values& inputs, Builder& /*builder*/) const {
  if (size_of(inputs[0].dtype()) != size_of(dtype))
    fail("{} and {} differ in width", name_of(inputs[0].dtype()), name_of(dtype));
  return {{dtype, inputs[0].shape()}};
}

Value BitCast::simplify(const Values& inputs) const {
  return inputs[0].dtype() == dtype ? inputs[0] : Value();
}

AxisMap BitCast::axes(const Node& node) const {
  AxisMap map;
  keep_axes(map, node, 0);
  return map;
}

Value reinterpret(Value x, DType dtype) {
  BitCast op;
  op.dtype = dtype == DType::kBool ? DType::kUInt8 : dtype;
  return cast(x.builder().add_one(std::move(op), {x}), dtype);
}

}  // namespace ferrule::ir
