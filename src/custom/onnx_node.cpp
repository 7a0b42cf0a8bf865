#include "custom/onnx_node.h"

#include <algorithm>

#include "custom/operators.h"
#include "import/aten/operators.h"
#include "import/onnx/element_types.h"

namespace ferrule::custom {
namespace {

std::string target_of(const onnx::NodeDef& definition) {
  return fmt::format("{}::{}", definition.domain.empty() ? "ai.onnx" : definition.domain, definition.op);
}

aten::Item onnx_attribute(const onnx::AttributeDef& given, const aten::Parameter& parameter,
                          onnx::Node& node) {
  using enum aten::Parameter::Type;
  const std::string& name = parameter.name;
  if (parameter.type == kString) return std::string(node.text(name));
  if (parameter.type == kDtype) {
    return onnx::to_dtype(static_cast<int32_t>(std::clamp<int64_t>(node.integer(name), 0, INT32_MAX)));
  }
  if (!parameter.is_list) {
    const bool is_real = parameter.type == kReal ||
                         (parameter.type == kScalar && given.kind == onnx::AttributeDef::Kind::kReal);
    return is_real ? aten::Number::of_real(node.real(name)) : aten::Number::of_integer(node.integer(name));
  }
  aten::Items list;
  if (parameter.type == kReal) {
    for (const double real : node.reals(name)) list.emplace_back(aten::Number::of_real(real));
  } else {
    for (const int64_t integer : node.integers(name)) list.emplace_back(aten::Number::of_integer(integer));
  }
  return list;
}

}  // namespace

bool is_registered(const onnx::NodeDef& definition) {
  return registered_schema(target_of(definition)) != nullptr;
}

onnx::Items build_onnx_node(const onnx::NodeDef& definition, onnx::Node& node) {
  const auto schema = registered_schema(target_of(definition));
  const auto singles =
      static_cast<size_t>(std::ranges::count_if(schema->parameters, [](const auto& parameter) {
        return parameter.type == aten::Parameter::Type::kTensor && !parameter.is_list;
      }));
  aten::Keywords keywords;
  size_t next = 0;
  for (const aten::Parameter& parameter : schema->parameters) {
    if (parameter.type != aten::Parameter::Type::kTensor) {
      const auto given = std::ranges::find(definition.attributes, parameter.name, &onnx::AttributeDef::name);
      if (given != definition.attributes.end())
        keywords.emplace_back(parameter.name, onnx_attribute(*given, parameter, node));
    } else if (parameter.is_list) {
      aten::Items list;
      for (size_t i = singles; i < definition.inputs.size(); ++i)
        list.emplace_back(node.optional_input(next++));
      keywords.emplace_back(parameter.name, std::move(list));
    } else {
      keywords.emplace_back(parameter.name,
                            parameter.is_optional ? node.optional_input(next) : node.input(next));
      ++next;
    }
  }
  const aten::Item result = aten::call_operator(node.builder(), schema->target, {}, keywords);
  ir::Values outputs;
  for (const aten::Item& each : results_in(result)) outputs.push_back(each.to_value(node.builder()));
  return {outputs.begin(), outputs.end()};
}

}  // namespace ferrule::custom
