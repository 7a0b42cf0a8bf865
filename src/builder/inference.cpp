#include "builder/inference.h"

#include <set>

#include "builder/dialect.h"
#include "compile/compile_graph.h"

namespace ferrule::aten {
namespace {

using ValueKind = ProgramBuilder::Value::Kind;

ProgramBuilder::Value::Type type_of_item(const Item& item) {
  if (const auto* tensor = item.as<Tensor>()) {
    const ir::Type type = tensor->read().type();
    TensorSpec spec{static_cast<ferrule_dtype>(type.dtype)};
    for (const Size& extent : type.shape)
      spec.shape.push_back(extent.is_constant() ? Extent(extent.constant()) : Extent(extent.to_string()));
    return {ValueKind::kTensor, std::move(spec), 0, type.to_string()};
  }
  if (const auto* number = item.as<Number>()) {
    if (number->kind == Number::Kind::kReal) return {.kind = ValueKind::kReal, .text = "float"};
    if (number->kind == Number::Kind::kBool) return {.kind = ValueKind::kBool, .text = "bool"};
    return {.kind = ValueKind::kInteger, .text = "int"};
  }
  if (const auto* z = item.as<Complex>())
    return {.kind = ValueKind::kComplex, .text = "complex " + z->real.read().type().to_string()};
  const auto* items = item.as<Items>();
  if (items == nullptr) return {.text = "None"};
  std::string text;
  for (const Item& each : *items) text += (text.empty() ? "" : ", ") + type_of_item(each).text;
  return {.kind = ValueKind::kList, .length = items->size(), .text = "(" + text + ")"};
}

}  // namespace

Inference::Inference() : builder_(graph_, evaluate_constants), interpreter_(builder_) {}

void Inference::add_input(const std::string& name, const InputSpec& spec,
                          const std::map<std::string, Bounds>& bounds) {
  Shape shape;
  for (const Extent& extent : spec.shape) {
    const auto* dimension = std::get_if<std::string>(&extent);
    if (dimension != nullptr && !dimensions_.contains(*dimension)) {
      const Bounds range = bounds.contains(*dimension) ? bounds.at(*dimension) : Bounds{0, kInt64Max};
      dimensions_[*dimension] = graph_.new_dimension(*dimension, {range.min, range.max});
    }
    shape.push_back(dimension != nullptr ? dimensions_.at(*dimension) : Size(std::get<int64_t>(extent)));
  }
  // A buffer may yet be changed, so no type may rest on its first values.
  const bool is_fixed = spec.value && spec.kind != InputKind::kBuffer;
  const Value value = is_fixed ? builder_.constant(*spec.value) : graph_.add_input(name, {spec.dtype, shape});
  const Tensor tensor(value);
  interpreter_.define(name, spec.is_number ? Item(Number::read(value)) : Item(tensor));
  if (is_fixed) fixed_.push_back({spec.target, tensor, value});
  note_extents(name);
}

void Inference::run(const Node& node) {
  interpreter_.run(node);
  for_each_reference(node.result, [&](const std::string& name) { note_extents(name); });
  if (is_functional(node.target)) return;
  for (const Fixed& fixed : fixed_) {
    if (fixed.tensor.read().is(fixed.value)) continue;
    fail("{} changes {}, which is a parameter or a constant: make it a buffer",
         ir::Origin{node.name, node.target}.describe(), in_quotes(fixed.target));
  }
}

Item Inference::try_out(const Node& node) {
  std::set<std::string> operands;
  for_each_reference(node, [&](const std::string& name) { operands.insert(name); });
  Interpreter aside(builder_);
  for (const std::string& name : operands) aside.define(name, evaluate({Reference{name}}));
  aside.run(node);
  return aside.evaluate(node.result);
}

ProgramBuilder::Value::Type Inference::type_of(const Argument& argument) const {
  return type_of_item(evaluate(argument));
}

std::optional<Inference::Axis> Inference::find_extent(const std::string& spelling) const {
  const auto found = extents_.find(spelling);
  return found != extents_.end() ? std::optional(found->second) : std::nullopt;
}

void Inference::note_extents(const std::string& name) {
  const Item item = evaluate({Reference{name}});
  if (item.as<Tensor>() == nullptr) return;
  const Value value = item.as<Tensor>()->read();
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (!value.extent(axis).is_constant())
      extents_.try_emplace(value.extent(axis).to_string(), Axis{name, axis});
  }
}

}  // namespace ferrule::aten
