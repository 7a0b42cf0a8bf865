#include "import/aten/interpreter.h"

#include <algorithm>

#include "import/aten/operators.h"

namespace ferrule::aten {

void Interpreter::define(const std::string& name, Item item) {
  // A graph with a name could be passed to itself, and a list of lists could double with each node.
  const auto is_list = [](const Item& each) { return each.as<Items>() != nullptr; };
  if (item.as<std::shared_ptr<const Graph>>() != nullptr ||
      (is_list(item) && std::ranges::any_of(*item.as<Items>(), is_list)))
    unsupported("the value {} cannot be a graph or a list of lists", in_quotes(name));
  if (!items_.emplace(name, std::move(item)).second) fail("two values are named {}", in_quotes(name));
}

Item Interpreter::evaluate(const Argument& argument) const {
  if (const auto* reference = argument.as<Reference>()) {
    const auto found = items_.find(reference->name);
    if (found == items_.end()) fail("nothing before it gives {}", in_quotes(reference->name));
    return found->second;
  }
  if (argument.as<Argument::List>() == nullptr) return literal(argument);
  Items items;
  for (const Argument& element : *argument.as<Argument::List>()) items.push_back(evaluate(element));
  return items;
}

void Interpreter::run(const Node& node) {
  const auto origin = std::make_shared<const ir::Origin>(ir::Origin{node.name, node.target});
  builder_.set_origin(origin);
  try {
    Items arguments;
    Keywords keywords;
    for (const Argument& argument : node.arguments) arguments.push_back(evaluate(argument));
    for (const auto& [name, argument] : node.keywords) keywords.emplace_back(name, evaluate(argument));
    assign(node.result, call_operator(builder_, node.target, arguments, keywords, node.copies));
  } catch (const Error& error) {
    throw within(origin->describe(), error);
  }
}

void Interpreter::assign(const Argument& pattern, const Item& item) {
  if (const auto* reference = pattern.as<Reference>()) define(reference->name, item);
  const auto* patterns = pattern.as<Argument::List>();
  if (patterns == nullptr) return;
  const auto* items = item.as<Items>();
  if (items == nullptr || items->size() != patterns->size())
    fail("the graph expects {} results, but there are {}", patterns->size(),
         items != nullptr ? items->size() : 1);
  for (size_t i = 0; i < items->size(); ++i) assign((*patterns)[i], (*items)[i]);
}

Items run_graph(ir::Builder& builder, const Graph& graph, const Items& inputs) {
  if (inputs.size() != graph.inputs.size())
    fail("a graph takes {} inputs, but gets {}", graph.inputs.size(), inputs.size());
  const auto origin = builder.origin();
  Interpreter interpreter(builder);
  for (size_t i = 0; i < inputs.size(); ++i) interpreter.define(graph.inputs[i], inputs[i]);
  for (const Node& node : graph.nodes) interpreter.run(node);
  builder.set_origin(origin);
  return *interpreter.evaluate({graph.outputs}).as<Items>();
}

}  // namespace ferrule::aten
