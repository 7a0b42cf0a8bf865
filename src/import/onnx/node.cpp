#include "import/onnx/node.h"

#include <algorithm>

#include "import/onnx/narrow_integers.h"
#include "import/onnx/scope.h"

namespace ferrule::onnx {
namespace {

using Kind = AttributeDef::Kind;

const AttributeDef& of_kind(const AttributeDef& attribute, Kind kind, std::string_view expected) {
  if (attribute.kind != kind) fail("the attribute {} must be {}", in_quotes(attribute.name), expected);
  return attribute;
}

}  // namespace

Node::Node(const NodeDef& definition, int64_t opset, Scope& scope)
    : definition_(definition),
      opset_(opset),
      scope_(scope),
      attributes_taken_(definition.attributes.size()) {}

ir::Builder& Node::builder() const { return scope_.context().builder; }

Value Node::input(size_t index) {
  const Value value = optional_input(index);
  if (!value) fail("input {} is missing", index);
  return value;
}

Value Node::optional_input(size_t index) {
  inputs_taken_ = std::max(inputs_taken_, index + 1);
  if (index >= definition_.inputs.size() || definition_.inputs[index].empty()) return {};
  const Item found = item(index);
  return found.tensor ? found.tensor : found.as_tensor(fmt::format("input {}", index));
}

Item Node::item(size_t index) {
  inputs_taken_ = std::max(inputs_taken_, index + 1);
  if (index >= definition_.inputs.size() || definition_.inputs[index].empty())
    fail("input {} is missing", index);
  Item found = scope_.find(definition_.inputs[index]).item;
  if (found.tensor) require_handles_narrow(definition_, found.tensor);
  return found;
}

Items Node::items(size_t first, bool may_be_left_out) {
  Items found;
  for (size_t i = first; i < definition_.inputs.size(); ++i)
    found.push_back(may_be_left_out && definition_.inputs[i].empty() ? Item() : item(i));
  return found;
}

Values Node::inputs() {
  Values values = {input(0)};
  for (size_t i = 1; i < definition_.inputs.size(); ++i) values.push_back(input(i));
  return values;
}

size_t Node::output_count() const { return definition_.outputs.size(); }

bool Node::wants(size_t output) const {
  return output < output_count() && scope_.schedule().used.contains(definition_.outputs[output]);
}

bool Node::has(std::string_view name) const {
  return std::ranges::count(definition_.attributes, name, &AttributeDef::name) > 0;
}

const AttributeDef* Node::take(std::string_view name) {
  const AttributeDef* found = nullptr;
  for (size_t i = 0; i < definition_.attributes.size(); ++i) {
    if (definition_.attributes[i].name != name) continue;
    if (found != nullptr) fail("the attribute {} is given twice", in_quotes(name));
    found = &definition_.attributes[i];
    attributes_taken_[i] = true;
  }
  return found;
}

const AttributeDef& Node::take_required(std::string_view name) {
  const AttributeDef* attribute = take(name);
  if (attribute == nullptr) fail("the attribute {} is missing", in_quotes(name));
  return *attribute;
}

int64_t Node::integer(std::string_view name) {
  return of_kind(take_required(name), Kind::kInteger, "an integer").integer;
}

float Node::real(std::string_view name) {
  const AttributeDef& attribute = take_required(name);
  if (attribute.kind == Kind::kInteger) return static_cast<float>(attribute.integer);
  return of_kind(attribute, Kind::kReal, "a number").real;
}

std::string_view Node::text(std::string_view name) {
  return of_kind(take_required(name), Kind::kText, "a string").text;
}

ir::Tensor Node::tensor(std::string_view name) {
  const AttributeDef& attribute = take_required(name);
  if (attribute.kind != Kind::kSparseTensor) of_kind(attribute, Kind::kTensor, "a tensor");
  return scope_.context().tensors.read(attribute.tensor);
}

Integers Node::integers(std::string_view name) {
  const AttributeDef* attribute = take(name);
  return attribute != nullptr ? of_kind(*attribute, Kind::kIntegers, "a list of integers").integers
                              : Integers{};
}

std::vector<double> Node::reals(std::string_view name) {
  const AttributeDef* attribute = take(name);
  if (attribute == nullptr) return {};
  const std::vector<float>& values = of_kind(*attribute, Kind::kReals, "a list of floats").reals;
  return {values.begin(), values.end()};
}

std::vector<std::string_view> Node::texts(std::string_view name) {
  const AttributeDef* attribute = take(name);
  if (attribute == nullptr) return {};
  return of_kind(*attribute, Kind::kTexts, "a list of strings").texts;
}

size_t Node::choose(std::string_view name, const std::vector<std::string_view>& spellings) {
  const std::string_view given = has(name) ? text(name) : "";
  if (given.empty()) return 0;
  std::string known;
  for (size_t i = 0; i < spellings.size(); ++i) {
    if (spellings[i] == given) return i;
    known += (i > 0 ? ", " : "") + in_quotes(spellings[i]);
  }
  unsupported("the attribute {} is {}, but must be one of {}", in_quotes(name), in_quotes(given), known);
}

void Node::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) take(name);
}

const Schedule& Node::subgraph(std::string_view name) {
  const AttributeDef& attribute = take_required(name);
  if (!attribute.graph) fail("the attribute {} must be a graph", in_quotes(name));
  return *scope_.schedule().subgraphs.at(attribute.graph.get());
}

Items Node::run(std::string_view name, const Items& arguments) {
  return scope_.run_subgraph(subgraph(name), arguments, nullptr);
}

void Node::require_understood() const {
  for (size_t i = 0; i < attributes_taken_.size(); ++i) {
    const std::string_view name = definition_.attributes[i].name;
    // ONNX leaves names with two leading underscores to tools, for notes of their own.
    if (!attributes_taken_[i] && !name.starts_with("__")) {
      unsupported("the attribute {} is not known for this operator in opset {}", in_quotes(name), opset_);
    }
  }
  for (size_t i = inputs_taken_; i < definition_.inputs.size(); ++i) {
    if (!definition_.inputs[i].empty()) {
      fail("it has {} inputs, but takes at most {} in opset {}", definition_.inputs.size(), inputs_taken_,
           opset_);
    }
  }
}

}  // namespace ferrule::onnx
