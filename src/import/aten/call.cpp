#include "import/aten/call.h"

#include <algorithm>

#include "import/aten/complex.h"

namespace ferrule::aten {
namespace {

bool is_of_type(const Item& item, Parameter::Type type) {
  const auto* number = item.as<Number>();
  switch (type) {
    case Parameter::Type::kTensor:
      return item.as<Tensor>() != nullptr || item.as<Complex>() != nullptr || number != nullptr;
    case Parameter::Type::kInteger:
      return number != nullptr && number->kind == Number::Kind::kInteger;
    case Parameter::Type::kBool:
      return number != nullptr && number->kind != Number::Kind::kReal;
    case Parameter::Type::kReal:
      return number != nullptr;
    case Parameter::Type::kScalar:
      return number != nullptr || item.as<Complex>() != nullptr;
    case Parameter::Type::kString:
      return item.as<std::string>() != nullptr;
    case Parameter::Type::kDtype:
      return item.as<DType>() != nullptr || named_part_type(item) ||
             is_of_type(item, Parameter::Type::kInteger);
    default:
      return true;
  }
}

bool fits(const Item& item, const Parameter& parameter) {
  if (parameter.type == Parameter::Type::kAny || (item.is_none() && parameter.is_optional)) return true;
  const auto* list = item.as<Items>();
  if (list == nullptr)
    return (!parameter.is_list || parameter.type != Parameter::Type::kTensor) &&
           is_of_type(item, parameter.type);
  return parameter.is_list && std::ranges::all_of(*list, [&](const Item& element) {
           return element.is_none() ? parameter.has_optional_elements : is_of_type(element, parameter.type);
         });
}

bool are_equal(const Item& given, const Item& fallback) {
  const auto* list = given.as<Items>();
  const auto* defaults = fallback.as<Items>();
  if (list != nullptr && defaults != nullptr) return std::ranges::equal(*list, *defaults, are_equal);
  if (const auto* number = given.as<Number>())
    return fallback.as<Number>() != nullptr && number->known() == fallback.as<Number>()->known();
  if (const auto* text = given.as<std::string>())
    return fallback.as<std::string>() != nullptr && *text == *fallback.as<std::string>();
  return given.is_none() && fallback.is_none();
}

bool cannot_matter(const Parameter& parameter) {
  return parameter.type == Parameter::Type::kPlacement || parameter.name == "pin_memory" ||
         parameter.name == "non_blocking";
}

const Number& as_number(const Item& item, std::string_view name) {
  if (item.as<Number>() == nullptr) fail("{} must be a number, not {}", name, item.describe());
  return *item.as<Number>();
}

Size as_size(const Item& item, std::string_view name) {
  const Number& number = as_number(item, name);
  if (number.kind == Number::Kind::kReal) fail("{} must be an integer, not a float", name);
  return number.size;
}

[[noreturn]] void refuse_unknown(std::string_view name) {
  unsupported(
      "{} must be known when compiling, but depends on an input: fix that input with --const or --shape",
      name);
}

int64_t as_constant(const Size& size, std::string_view name) {
  if (!size.is_constant()) refuse_unknown(name);
  return size.constant();
}

double as_real(const Item& item, std::string_view name) {
  const std::optional<double> known = as_number(item, name).known();
  if (!known) refuse_unknown(name);
  return *known;
}

}  // namespace

Call::Call(ir::Builder& builder, const Schema& schema, const Items& arguments, const Keywords& keywords)
    : builder_(&builder), schema_(&schema), arguments_(arguments), is_settled_(schema.parameters.size()) {
  const std::vector<Parameter>& parameters = schema.parameters;
  if (arguments.size() > parameters.size())
    fail("it takes at most {} arguments, but got {}", parameters.size(), arguments.size());
  std::vector<bool> is_given(arguments.size(), true);
  is_given.resize(parameters.size());
  arguments_.resize(parameters.size());
  for (const auto& [name, item] : keywords) {
    const std::optional<size_t> position = position_of(name);
    if (!position) fail("it has no argument {}", in_quotes(name));
    if (is_given[*position]) fail("the argument {} is given twice", name);
    is_given[*position] = true;
    arguments_[*position] = item;
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (!is_given[i] && !parameter.fallback && !parameter.is_optional)
      fail("the argument {} is missing", parameter.name);
    const Item fallback = literal(parameter.fallback.value_or(Argument()));
    if (!is_given[i]) arguments_[i] = fallback;
    if (!fits(arguments_[i], parameter)) fail("{} cannot be {}", parameter.name, arguments_[i].describe());
    is_settled_[i] = cannot_matter(parameter) || are_equal(arguments_[i], fallback);
  }
}

std::optional<size_t> Call::position_of(std::string_view name) const {
  const auto found = std::ranges::find(schema_->parameters, name, &Parameter::name);
  if (found == schema_->parameters.end()) return std::nullopt;
  return static_cast<size_t>(found - schema_->parameters.begin());
}

bool Call::has(std::string_view name) const {
  const std::optional<size_t> position = position_of(name);
  return position && !arguments_[*position].is_none();
}

Item Call::item(std::string_view name) {
  const std::optional<size_t> position = position_of(name);
  if (!position) return {};
  is_settled_[*position] = true;
  return arguments_[*position];
}

Items Call::elements(std::string_view name, size_t count) {
  const Item given = item(name);
  if (given.is_none()) return {};
  Items items = given.as<Items>() != nullptr ? *given.as<Items>() : Items(1, given);
  if (count > 0 && items.size() == 1) items.resize(count, Item(items[0]));
  if (count > 0 && items.size() != count)
    fail("{} must have {} elements, but has {}", name, count, items.size());
  return items;
}

Value Call::tensor(std::string_view name) {
  if (!has(name)) fail("{} must be a tensor, not None", name);
  return item(name).to_value(builder());
}

Values Call::tensors(std::string_view name) {
  Values values;
  for (const Item& element : elements(name, 0))
    values.push_back(element.is_none() ? Value() : element.to_value(builder()));
  return values;
}

Number Call::number(std::string_view name) { return as_number(item(name), name); }

Size Call::size(std::string_view name) { return as_size(item(name), name); }

Shape Call::sizes(std::string_view name, size_t count) {
  Shape shape;
  for (const Item& element : elements(name, count)) shape.push_back(as_size(element, name));
  return shape;
}

int64_t Call::integer(std::string_view name) { return as_constant(size(name), name); }

Integers Call::integers(std::string_view name, size_t count) {
  Integers numbers;
  for (const Size& element : sizes(name, count)) numbers.push_back(as_constant(element, name));
  return numbers;
}

double Call::real(std::string_view name) { return as_real(item(name), name); }

std::vector<double> Call::reals(std::string_view name) {
  std::vector<double> numbers;
  for (const Item& element : elements(name, 0)) numbers.push_back(as_real(element, name));
  return numbers;
}

std::string Call::text(std::string_view name) {
  const Item given = item(name);
  return given.as<std::string>() != nullptr ? *given.as<std::string>() : "";
}

DType Call::dtype(std::string_view name, DType fallback) {
  const Item given = item(name);
  if (given.is_none()) return fallback;
  if (named_part_type(given)) unsupported("{} cannot be complex here", name);
  return given.as<DType>() != nullptr ? *given.as<DType>() : dtype_of_scalar_type(integer(name));
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) item(name);
}

void Call::write(std::string_view name, Value value) {
  const Item target = item(name);
  if (target.as<Tensor>() == nullptr)
    fail("{} is changed in place, and so cannot be {}", name, target.describe());
  write_to(*target.as<Tensor>(), value);
}

void Call::require_understood() const {
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (!is_settled_[i])
      unsupported("the argument {} is supported only at its default", schema_->parameters[i].name);
  }
}

Call Call::with_first(Item first) const {
  Call call = *this;
  // A view stays where it is if the tensor that gave its position is changed later.
  for (Item& argument : call.arguments_) {
    if (const auto* tensor = argument.as<Tensor>()) argument = tensor->read();
  }
  call.arguments_.at(0) = std::move(first);
  return call;
}

void write_to(const Tensor& tensor, Value value) {
  const ir::Type type = tensor.read().type();
  require_fits(value, type.shape, "the result of an operator that works in place");
  tensor.write(broadcast(cast(value, type.dtype), type.shape));
}

Item literal(const Argument& argument) {
  if (const auto* holds = argument.as<bool>()) return Number::of_bool(*holds ? 1 : 0);
  if (const auto* integer = argument.as<int64_t>()) return Number::of_integer(*integer);
  if (const auto* real = argument.as<double>()) return Number::of_real(*real);
  if (const auto* text = argument.as<std::string>()) return *text;
  if (const auto* dtype = argument.as<DType>()) return *dtype;
  if (const auto* graph = argument.as<std::shared_ptr<const Graph>>()) return *graph;
  if (argument.as<Argument::List>() == nullptr) return {};
  Items items;
  for (const Argument& element : *argument.as<Argument::List>()) items.push_back(literal(element));
  return items;
}

}  // namespace ferrule::aten
