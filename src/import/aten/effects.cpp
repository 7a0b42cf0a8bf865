#include "import/aten/effects.h"

#include <algorithm>
#include <map>

#include "custom/program_call.h"
#include "import/aten/operators.h"
#include "import/source_model.h"

namespace ferrule::aten {
namespace {

const Argument* argument_at(const Node& node, const Schema& schema, size_t position) {
  if (position < node.arguments.size()) return &node.arguments[position];
  for (const auto& [name, argument] : node.keywords) {
    if (name == schema.parameters[position].name) return &argument;
  }
  return nullptr;
}

/// Some norms change their running statistics in training, although their schemas do not say so.
bool updates_statistic(const Node& node, const Schema& schema, size_t position) {
  if (!schema.parameters[position].name.starts_with("running_") || node.target.ends_with("_functional"))
    return false;
  for (size_t i = 0; i < schema.parameters.size(); ++i) {
    const std::string& name = schema.parameters[i].name;
    const Argument* flag =
        name == "training" || name == "use_input_stats" ? argument_at(node, schema, i) : nullptr;
    if (flag != nullptr) return flag->as<bool>() == nullptr || *flag->as<bool>();
  }
  return false;
}

/// The names of the tensors that a node changes.
std::vector<std::string> written_by(const Node& node) {
  std::vector<std::string> names;
  const Variant variant = find_operator(node.target);
  for (size_t i = 0; variant && i < variant.op->schema.parameters.size(); ++i) {
    const bool writes = variant.writes(i) || updates_statistic(node, variant.op->schema, i);
    if (const Argument* argument = writes ? argument_at(node, variant.op->schema, i) : nullptr)
      for_each_reference(*argument, [&](const std::string& name) { names.push_back(name); });
  }
  return names;
}

/// The argument whose memory a node's results may share, if there is one.
const Argument* aliased_by(const Node& node) {
  // Their schemas do not say so.
  constexpr std::string_view kUnmarked[] = {"_operator::getitem",
                                            "aten::type_as",
                                            "aten::atleast_1d",
                                            "aten::atleast_2d",
                                            "aten::atleast_3d",
                                            "aten::broadcast_tensors",
                                            "aten::meshgrid",
                                            "aten::dropout",
                                            "aten::feature_dropout",
                                            "aten::alpha_dropout",
                                            "aten::feature_alpha_dropout"};
  const Variant variant = find_operator(node.target);
  if (!variant || node.copies) return nullptr;
  const std::vector<Parameter>& parameters = variant.op->schema.parameters;
  if (node.target == "aten::einsum") {
    const Argument* operands = argument_at(node, variant.op->schema, 1);
    const auto* list = operands != nullptr ? operands->as<Argument::List>() : nullptr;
    return list != nullptr && list->size() == 1 ? operands : nullptr;
  }
  const auto copy =
      static_cast<size_t>(std::ranges::find(parameters, "copy", &Parameter::name) - parameters.begin());
  const Argument* asked = copy < parameters.size() ? argument_at(node, variant.op->schema, copy) : nullptr;
  if (asked != nullptr && asked->as<bool>() != nullptr && *asked->as<bool>()) return nullptr;
  const bool is_unmarked = std::ranges::count(kUnmarked, node.target.substr(0, node.target.find('.'))) > 0;
  return is_unmarked || variant.may_alias() ? argument_at(node, variant.op->schema, 0) : nullptr;
}

/// An operator that the table lacks is taken at its name. A program may change its own state.
bool may_write(const Node& node) {
  if (node.target == custom::kCallProgram) return true;
  const std::string_view name = std::string_view(node.target).substr(0, node.target.find('.'));
  return find_operator(node.target) ? !written_by(node).empty() : name.ends_with('_');
}

void count_missing(const Node& node, std::map<std::string, int>& missing) {
  if (!find_operator(node.target)) ++missing[printable(node.target)];
  for_each_graph(node, [&](const Graph& graph) {
    for (const Node& inner : graph.nodes) count_missing(inner, missing);
  });
}

}  // namespace

std::set<std::string> inputs_written(const Graph& graph) {
  // By name: the inputs whose memory it may lie in.
  std::map<std::string, std::set<std::string>> owners;
  for (const std::string& input : graph.inputs) owners[input] = {input};
  const auto add_owners = [&](const std::string& name, std::set<std::string>& into) {
    if (const auto found = owners.find(name); found != owners.end())
      into.insert(found->second.begin(), found->second.end());
  };
  std::set<std::string> written;
  for (const Node& node : graph.nodes) {
    for (const std::string& name : written_by(node)) add_owners(name, written);
    const Argument* base = aliased_by(node);
    if (base == nullptr) continue;
    std::set<std::string> inputs;
    for_each_reference(*base, [&](const std::string& name) { add_owners(name, inputs); });
    for_each_reference(node.result, [&](const std::string& name) { owners[name] = inputs; });
  }
  return written;
}

std::vector<const Node*> needed_nodes(const Graph& graph, std::set<std::string> wanted) {
  // A check gives nothing. It is kept unless it needs what the table lacks.
  std::set<std::string> available(graph.inputs.begin(), graph.inputs.end());
  std::vector<bool> is_needed;
  for (const Node& node : graph.nodes) {
    bool can_run = static_cast<bool>(find_operator(node.target));
    for_each_reference(node, [&](const std::string& name) { can_run = can_run && available.contains(name); });
    if (can_run) for_each_reference(node.result, [&](const std::string& name) { available.insert(name); });
    is_needed.push_back(may_write(node) || (can_run && node.result.as<std::monostate>() != nullptr));
  }
  std::vector<const Node*> nodes;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    for_each_reference(
        node.result, [&](const std::string& name) { is_needed[i] = is_needed[i] || wanted.contains(name); });
    if (!is_needed[i]) continue;
    for_each_reference(node, [&](const std::string& name) { wanted.insert(name); });
    nodes.push_back(&node);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

void require_supported(const std::vector<const Node*>& nodes) {
  std::map<std::string, int> missing;
  for (const Node* node : nodes) count_missing(*node, missing);
  refuse_operators(missing);
}

}  // namespace ferrule::aten
