#include "import/aten/promotion.h"

namespace ferrule::aten {
namespace {

int category_of(DType dtype) {
  if (dtype == DType::kNone) return -1;
  if (dtype == DType::kBool) return 0;
  return is_float(dtype) ? 2 : 1;
}

}  // namespace

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (category_of(a) != category_of(b)) return category_of(a) > category_of(b) ? a : b;
  if (size_of(a) < size_of(b)) std::swap(a, b);
  if (is_float(a)) return is_half(a) ? DType::kFloat32 : a;
  const auto is_wide_unsigned = [](DType dtype) {
    return is_unsigned_integer(dtype) && dtype != DType::kUInt8;
  };
  if (is_wide_unsigned(a) || is_wide_unsigned(b))
    fail("{} and {} have no common type", name_of(a), name_of(b));
  return size_of(a) == 1 ? DType::kInt16 : a;
}

DType result_type(const Items& operands) {
  DType with_axes = DType::kNone;
  DType without_axes = DType::kNone;
  DType numbers = DType::kNone;
  for (const Item& operand : operands) {
    if (const auto* number = operand.as<Number>()) {
      numbers = promote_types(numbers, number->default_dtype());
    } else if (const auto* tensor = operand.as<Tensor>()) {
      DType& own = tensor->read().rank() > 0 ? with_axes : without_axes;
      own = promote_types(own, tensor->read().dtype());
    }
  }
  const auto outranked = [](DType strong, DType weak) {
    return category_of(weak) > category_of(strong) ? weak : strong;
  };
  return outranked(with_axes, outranked(without_axes, numbers));
}

DType at_least_float(DType dtype) { return is_float(dtype) ? dtype : DType::kFloat32; }

Value converted(ir::Builder& builder, const Item& operand, DType dtype) {
  const auto* number = operand.as<Number>();
  return number != nullptr ? number->as_tensor(builder, dtype) : cast(operand.to_value(builder), dtype);
}

}  // namespace ferrule::aten
