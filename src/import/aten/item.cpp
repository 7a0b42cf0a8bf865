#include "import/aten/item.h"

#include "import/aten/scalar_types.h"

namespace ferrule::aten {

Number Number::read(Value x) {
  x = scalar_of(x, "a tensor that is read as a number");
  if (x.dtype() == DType::kBool) return of_bool(to_sizes(x)[0]);
  if (!is_float(x.dtype())) return of_integer(to_sizes(x)[0]);
  if (x.constant() != nullptr) return of_real(x.constant()->reals()[0]);
  return {Kind::kReal, 0, 0, cast(x, DType::kFloat64)};
}

std::optional<double> Number::known() const {
  if (kind == Kind::kReal) return computed ? std::nullopt : std::optional(real);
  return size.is_constant() ? std::optional(static_cast<double>(size.constant())) : std::nullopt;
}

Value Number::as_tensor(ir::Builder& builder, DType dtype) const {
  if (kind != Kind::kReal) return cast(size_scalar(builder, size), dtype);
  if (computed) return cast(computed, dtype);
  return is_float(dtype) ? builder.scalar(real, dtype) : cast(builder.scalar(real, DType::kFloat64), dtype);
}

DType Number::default_dtype() const {
  if (kind == Kind::kReal) return DType::kFloat32;
  return kind == Kind::kBool ? DType::kBool : DType::kInt64;
}

Item::Item(Value x) {
  if (x) value_ = Tensor(x);
}

Value Item::to_value(ir::Builder& builder) const {
  if (const auto* tensor = as<Tensor>()) return tensor->read();
  if (const auto* number = as<Number>()) return number->as_tensor(builder, number->default_dtype());
  if (as<Complex>() != nullptr)
    unsupported("a complex tensor is not supported here: take it apart with torch.view_as_real first");
  fail("expected a tensor, not {}", describe());
}

Value Item::to_exact_value(ir::Builder& builder) const {
  const auto* number = as<Number>();
  const bool is_real = number != nullptr && number->kind == Number::Kind::kReal;
  return is_real ? number->as_tensor(builder, DType::kFloat64) : to_value(builder);
}

std::string Item::describe() const {
  if (const auto* tensor = as<Tensor>()) return "a tensor " + tensor->read().type().to_string();
  if (const auto* text = as<std::string>()) return "the string " + in_quotes(*text);
  if (const auto* number = as<Number>()) {
    if (number->kind == Number::Kind::kReal) return "a float";
    return number->kind == Number::Kind::kBool ? "a bool" : "an integer";
  }
  if (as<Complex>() != nullptr) return "a complex tensor";
  if (as<DType>() != nullptr) return "an element type";
  if (as<List>() != nullptr) return "a list";
  return is_none() ? "None" : "a graph";
}

DType dtype_of_scalar_type(int64_t scalar_type) {
  for (const ScalarTypes& row : kScalarTypes) {
    if (scalar_type < row.first || scalar_type > row.last) continue;
    if (row.foreign != nullptr) unsupported("{} element types are not supported", row.foreign);
    return row.dtype;
  }
  unsupported("the element type that torch numbers {} is not supported", scalar_type);
}

}  // namespace ferrule::aten
