#include "builder/inference.h"
#include "ferrule/program_builder.hpp"

namespace ferrule {
namespace {

constexpr const char* kInputKindNames[] = {"user_input", "parameter", "buffer", "constant_tensor"};
constexpr const char* kOutputKindNames[] = {"user_output", "buffer_mutation", "user_input_mutation"};

std::map<std::string, ConstantInput> tensors_of(const aten::Program& program, bool constant_tensors) {
  std::map<std::string, ConstantInput> tensors;
  for (const aten::InputSpec& input : program.inputs) {
    if (!input.value || (input.kind == InputKind::kConstantTensor) != constant_tensors) continue;
    std::vector<std::byte> bytes(static_cast<size_t>(input.value->count()) * size_of(input.dtype));
    if (!bytes.empty()) input.value->copy_to(bytes.data());
    tensors[input.target] = {static_cast<ferrule_dtype>(input.dtype), input.value->shape(), std::move(bytes)};
  }
  return tensors;
}

std::string text_of(const aten::Argument& argument, const std::string& indent);

std::string list_text(const aten::Argument::List& list, const std::string& indent) {
  std::string text;
  for (const aten::Argument& element : list) text += (text.empty() ? "" : ", ") + text_of(element, indent);
  return text;
}

std::string call_text(const aten::Node& node, const std::string& indent) {
  std::string text = list_text(node.arguments, indent);
  for (const auto& [name, argument] : node.keywords)
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", printable(name), text_of(argument, indent));
  return fmt::format("{}({})", printable(node.target), text);
}

/// Its values have no types until an operator calls it.
std::string graph_text(const aten::Graph& graph, const std::string& indent) {
  const std::string inner = indent + "  ";
  aten::Argument::List inputs;
  for (const std::string& name : graph.inputs) inputs.push_back({aten::Reference{name}});
  std::string text = fmt::format("graph({}) {{\n", list_text(inputs, inner));
  for (const aten::Node& node : graph.nodes) {
    const bool is_check = node.result.as<std::monostate>() != nullptr;
    text += inner + (is_check ? "" : text_of(node.result, inner) + " = ") + call_text(node, inner) + "\n";
  }
  return fmt::format("{}{}return {}\n{}}}", text, inner, list_text(graph.outputs, inner), indent);
}

std::string text_of(const aten::Argument& argument, const std::string& indent) {
  if (const auto* flag = argument.as<bool>()) return *flag ? "True" : "False";
  if (const auto* integer = argument.as<int64_t>()) return std::to_string(*integer);
  if (const auto* real = argument.as<double>()) {
    const std::string text = fmt::format("{}", *real);
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }
  if (const auto* text = argument.as<std::string>()) return in_quotes(*text);
  if (const auto* dtype = argument.as<DType>()) return name_of(*dtype);
  if (const auto* reference = argument.as<aten::Reference>()) return "%" + printable(reference->name);
  if (const auto* list = argument.as<aten::Argument::List>()) return "[" + list_text(*list, indent) + "]";
  if (const auto* graph = argument.as<std::shared_ptr<const aten::Graph>>())
    return graph_text(**graph, indent);
  return "None";
}

}  // namespace

std::vector<AtenProgram::Input> AtenProgram::input_specs() const {
  std::vector<Input> inputs;
  for (const aten::InputSpec& input : graph_->inputs)
    inputs.push_back({input.kind, input.target, {static_cast<ferrule_dtype>(input.dtype), input.shape}});
  return inputs;
}

std::vector<AtenProgram::Output> AtenProgram::output_specs() const {
  std::vector<Output> outputs;
  for (const aten::OutputSpec& output : graph_->outputs) outputs.push_back({output.kind, output.target});
  return outputs;
}

std::map<std::string, ConstantInput> AtenProgram::state_dict() const { return tensors_of(*graph_, false); }

std::map<std::string, ConstantInput> AtenProgram::constants() const { return tensors_of(*graph_, true); }

std::string AtenProgram::to_string() const {
  const aten::Graph& graph = graph_->graph;
  aten::Inference inference;
  const auto typed = [&](const aten::Argument& names) {
    return fmt::format("{}: {}", text_of(names, ""), printable(inference.type_of(names).text));
  };
  std::string text;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const aten::InputSpec& input = graph_->inputs[i];
    inference.add_input(graph.inputs[i], input, graph_->bounds);
    text += fmt::format("{} = {} {}\n", typed({aten::Reference{graph.inputs[i]}}),
                        kInputKindNames[static_cast<size_t>(input.kind)], in_quotes(input.target));
  }
  for (const aten::Node& node : graph.nodes) {
    inference.run(node);
    const bool is_check = node.result.as<std::monostate>() != nullptr;
    text += (is_check ? "" : typed(node.result) + " = ") + call_text(node, "") + "\n";
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const aten::OutputSpec& output = graph_->outputs[i];
    text += fmt::format("{} {} = {}\n", kOutputKindNames[static_cast<size_t>(output.kind)],
                        in_quotes(output.target), text_of(graph.outputs[i], ""));
  }
  return text;
}

}  // namespace ferrule
