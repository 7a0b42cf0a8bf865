#include "import/aten/complex.h"

#include <algorithm>

namespace ferrule::aten {
namespace {

/// Operators that treat the two parts alike, each apart from the other.
// clang-format off
constexpr std::string_view kPartwiseOperators[] = {
    "_unsafe_view", "add", "alias", "cat", "chunk", "clone", "concat", "constant_pad_nd", "contiguous", "copy",
    "cumsum", "detach", "expand", "expand_as", "fft_fftshift", "fft_ifftshift", "fill", "flatten", "flip",
    "gather", "index", "index_put", "index_select", "masked_fill", "mean", "moveaxis", "movedim", "mT", "narrow",
    "neg", "numpy_T", "pad", "permute", "ravel", "repeat", "reshape", "reshape_as", "resolve_conj", "roll", "rsub",
    "select", "select_scatter", "slice", "slice_scatter", "split", "split_with_sizes", "squeeze", "stack", "sub",
    "sum", "swapaxes", "swapdims", "sym_numel", "sym_size", "t", "tile", "transpose", "unbind", "unflatten",
    "unfold", "unsqueeze", "view", "view_as", "where", "zero"};
// clang-format on
/// Operators that take a type from an argument, and whose result has no imaginary part.
constexpr std::string_view kRealValuedOperators[] = {
    "empty",    "empty_like", "eye",  "full",      "full_like", "new_empty", "new_full",
    "new_ones", "new_zeros",  "ones", "ones_like", "zeros",     "zeros_like"};
/// The partwise operators' parameters that hold elements, and not places or options.
constexpr std::string_view kElementParameters[] = {"input",   "other", "self",  "src",
                                                   "tensors", "value", "values"};

bool is_complex(const Item& item) {
  return item.as<Complex>() != nullptr ||
         (item.as<Items>() != nullptr && std::ranges::any_of(*item.as<Items>(), is_complex));
}

/// A type's name counts only where a type is wanted. Any other string reaches the calls on the parts as it
/// is.
bool has_complex_argument(const Schema& schema, const Items& arguments, const Keywords& keywords) {
  const auto is_such = [](const Parameter& parameter, const Item& item) {
    return is_complex(item) || (parameter.type == Parameter::Type::kDtype && named_part_type(item));
  };
  for (size_t i = 0; i < std::min(arguments.size(), schema.parameters.size()); ++i) {
    if (is_such(schema.parameters[i], arguments[i])) return true;
  }
  return std::ranges::any_of(keywords, [&](const auto& keyword) {
    const auto found = std::ranges::find(schema.parameters, keyword.first, &Parameter::name);
    return found != schema.parameters.end() && is_such(*found, keyword.second);
  });
}

Item complex_part(ir::Builder& builder, const Item& item, bool is_imaginary) {
  if (const auto* z = item.as<Complex>()) return is_imaginary ? z->imaginary : z->real;
  if (const auto* list = item.as<Items>()) {
    Items parts;
    for (const Item& element : *list) parts.push_back(complex_part(builder, element, is_imaginary));
    return parts;
  }
  if (!is_imaginary) return item;
  if (const auto* real = item.as<Tensor>())
    return full(builder, real->read().shape(), 0, real->read().dtype());
  return item.as<Number>() != nullptr ? Number::of_integer(0) : item;
}

Item from_complex_parts(const Item& real, const Item& imaginary) {
  if (const auto* tensor = real.as<Tensor>()) return Complex{*tensor, *imaginary.as<Tensor>()};
  if (real.as<Items>() == nullptr) return real;
  Items items;
  for (const Item& part : *real.as<Items>())
    items.push_back(from_complex_parts(part, imaginary.as<Items>()->at(items.size())));
  return items;
}

/// One use of an operator with a complex argument.
class ComplexCall {
 public:
  ComplexCall(ir::Builder& builder, std::string_view target, const Variant& variant, const Items& arguments,
              const Keywords& keywords)
      : builder_(builder),
        target_(target),
        variant_(variant),
        call_(builder, variant.op->schema, arguments, keywords) {}

  std::optional<Item> build(bool copies) {
    std::string_view name = call_.schema().target;
    name = name.substr(0, name.find('.'));
    if (!name.starts_with("aten::")) return std::nullopt;
    name.remove_prefix(name.rfind(':') + 1);
    if (std::ranges::find(kPartwiseOperators, name) != std::end(kPartwiseOperators)) return partwise(copies);
    if (name == "_assert_tensor_metadata") return on_one_part(false);
    if (name == "to" || name == "_to_copy" || name == "type_as") return converted(copies);
    if (std::ranges::count(kRealValuedOperators, name) > 0) return without_imaginary_part();
    const std::optional<Item> result = by_formula(name);
    if (!result) return result;
    call_.require_understood();
    if (variant_.kind != Variant::Kind::kInPlace) return result;
    const Item self = operand(0);
    if (!is_complex(self) || !is_complex(*result))
      fail("in place, the result must be of the same kind as self");
    write_to(self.as<Complex>()->real, part(*result, false));
    write_to(self.as<Complex>()->imaginary, part(*result, true));
    return self;
  }

 private:
  Item operand(size_t position) { return call_.item(call_.name_at(position)); }
  Value part(const Item& z, bool is_imaginary) {
    return complex_part(builder_, z, is_imaginary).to_value(builder_);
  }

  /// The call with one part of its first argument, and real tensors and types in the place of the others.
  Item on_one_part(bool is_imaginary, bool copies = false) {
    Items arguments;
    for (const Parameter& parameter : call_.schema().parameters) {
      const Item given = call_.item(parameter.name);
      const std::optional<DType> type = named_part_type(given);
      arguments.push_back(type ? Item(*type)
                               : complex_part(builder_, given, is_imaginary && arguments.empty()));
    }
    return call_operator(builder_, target_, arguments, {}, copies);
  }

  bool gives_complex() {
    if (call_.has("dtype")) return named_part_type(call_.item("dtype")).has_value();
    return is_complex(call_.has("other") ? call_.item("other") : operand(0));
  }

  Item converted(bool copies) {
    // A real tensor that becomes complex is copied, and so is the reverse.
    copies = copies || gives_complex() != is_complex(operand(0));
    const Item real = on_one_part(false, copies);
    if (gives_complex() && !copies) return from_complex_parts(real, on_one_part(true));
    const Value x = real.to_value(builder_);
    const Value y = on_one_part(true, copies).to_value(builder_);
    if (gives_complex()) return complex_of(x, y);
    return x.dtype() == DType::kBool ? x | y : x;
  }

  Item without_imaginary_part() {
    if (is_complex(call_.item("fill_value"))) unsupported("fill_value cannot be complex");
    const Value real = on_one_part(false).to_value(builder_);
    return gives_complex() ? Item(complex_of(real, builder_.scalar(0, real.dtype()))) : Item(real);
  }

  Item partwise(bool copies) {
    if (call_.has("dtype")) unsupported("it cannot convert a complex tensor: call to() first");
    const auto on_part = [&](bool is_imaginary) {
      Items arguments;
      for (const Parameter& parameter : call_.schema().parameters) {
        const Item given = call_.item(parameter.name);
        const bool holds_elements =
            std::ranges::find(kElementParameters, parameter.name) != std::end(kElementParameters);
        if (!holds_elements && is_complex(given)) unsupported("{} cannot be complex", parameter.name);
        arguments.push_back(holds_elements ? complex_part(builder_, given, is_imaginary) : given);
      }
      return call_operator(builder_, target_, arguments, {}, copies);
    };
    const Item real = on_part(false);
    return from_complex_parts(real, on_part(true));
  }

  /// An operator that is linear in each of its two arguments.
  Item complex_product(std::string_view target, const Item& a, const Item& b) {
    const auto term = [&](bool of_a, bool of_b) {
      Items operands{complex_part(builder_, a, of_a), complex_part(builder_, b, of_b)};
      if (target == "aten::einsum") operands = Items{operand(0), Item(operands)};
      return call_operator(builder_, target, operands).to_value(builder_);
    };
    const Value real = term(false, false);
    if (!is_complex(a) || !is_complex(b)) return complex_of(real, term(is_complex(a), is_complex(b)));
    const Value crossed = term(true, false);
    const Value imaginary = crossed + term(false, true);
    return complex_of(real - term(true, true), imaginary);
  }

  Value squared_modulus(const Item& z) {
    const Value real = part(z, false) * part(z, false);
    return real + part(z, true) * part(z, true);
  }

  Item complex_quotient(const Item& a, const Item& b) {
    if (!is_complex(b)) return complex_product("aten::div.Tensor", a, b);
    const Item scaled = complex_product("aten::mul.Tensor", a, complex_of(part(b, false), -part(b, true)));
    return complex_product("aten::div.Tensor", scaled, squared_modulus(b));
  }

  std::optional<Item> by_formula(std::string_view name) {
    const Item z = operand(0);
    if (name == "mul") return complex_product("aten::mul.Tensor", z, operand(1));
    if (name == "matmul" || name == "mm" || name == "bmm")
      return complex_product("aten::matmul", z, operand(1));
    if (name == "einsum") {
      const Item factors = operand(1);
      if (factors.as<Items>() == nullptr || factors.as<Items>()->size() != 2) return std::nullopt;
      call_.ignore({"path"});
      return complex_product("aten::einsum", factors.as<Items>()->front(), factors.as<Items>()->back());
    }
    if (name == "div" || name == "true_divide") return complex_quotient(z, operand(1));
    if (name == "abs" || name == "absolute") return Item(sqrt(squared_modulus(z)));
    if (name == "square" ||
        (name == "pow" && operand(1).as<Number>() != nullptr && operand(1).as<Number>()->known() == 2.0))
      return complex_product("aten::mul.Tensor", z, z);
    if (name != "exp") return std::nullopt;
    const Value modulus = exp(part(z, false));
    const Value real = modulus * unary(part(z, true), UnaryKind::kCos);
    return Item(complex_of(real, modulus * unary(part(z, true), UnaryKind::kSin)));
  }

  ir::Builder& builder_;
  std::string_view target_;
  const Variant& variant_;
  Call call_;
};

}  // namespace

std::string_view complex_type_name(DType part) {
  return part == DType::kFloat64 ? "complex128" : "complex64";
}

std::optional<DType> named_part_type(const Item& item) {
  for (const DType part : {DType::kFloat32, DType::kFloat64}) {
    if (item.as<std::string>() != nullptr && *item.as<std::string>() == complex_type_name(part)) return part;
  }
  return std::nullopt;
}

Complex complex_of(Value real, Value imaginary) {
  require_float(real);
  ir::require_same_dtype({real, imaginary});
  const Shape shape = broadcast_shapes(real.builder(), real.shape(), imaginary.shape());
  return {Tensor(broadcast(real, shape)), Tensor(broadcast(imaginary, shape))};
}

Complex from_pairs(Value pairs) { return {Tensor(pick(pairs, -1, 0)), Tensor(pick(pairs, -1, 1))}; }

Value to_pairs(const Complex& z) {
  const Values parts{unsqueeze(z.real.read(), {-1}), unsqueeze(z.imaginary.read(), {-1})};
  if (parts[0].made_by<ir::Slice>() != nullptr) {
    // Parts that were taken from pairs need no copy.
    const Value whole = parts[0].node()->input(0);
    if (whole.extent(-1) == 2 && slice(whole, -1, 0, 1).is(parts[0]) && slice(whole, -1, 1, 1).is(parts[1]))
      return whole;
  }
  return concat(parts, -1);
}

std::optional<Item> call_on_complex(ir::Builder& builder, std::string_view target, const Variant& variant,
                                    const Items& arguments, const Keywords& keywords, bool copies) {
  if (!has_complex_argument(variant.op->schema, arguments, keywords)) return std::nullopt;
  return ComplexCall(builder, target, variant, arguments, keywords).build(copies);
}

}  // namespace ferrule::aten
