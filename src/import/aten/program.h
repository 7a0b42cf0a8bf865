// A graph of PyTorch's operators, as plain data. A .pt2 file and a ProgramBuilder become one, and the IR can
// be written as one.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ferrule/compiler.hpp"
#include "ferrule/signature.hpp"
#include "ir/tensor.h"

namespace ferrule::aten {

struct Graph;

/// An input of the graph, or what an earlier node gave: a tensor, a number or a list.
struct Reference {
  std::string name;
};

/// A layout, a device or a memory format is its name in torch, such as "cpu" or "channels_last".
struct Argument {
  using List = std::vector<Argument>;

  std::variant<std::monostate, bool, int64_t, double, std::string, DType, Reference, List,
               std::shared_ptr<const Graph>>
      value;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&value);
  }
};

struct Node {
  std::string name;
  /// As canonical_target() spells it.
  std::string target;
  std::vector<Argument> arguments;
  std::vector<std::pair<std::string, Argument>> keywords;
  /// Names what it returns: a Reference, a list of such patterns for a tuple or a list, or None to drop it.
  Argument result;
  /// For an operator that returns a view where the strides allow, as reshape does: they did not.
  bool copies = false;
};

/// It sees only its own inputs, and not the values around it.
struct Graph {
  std::vector<std::string> inputs;
  std::vector<Node> nodes;
  std::vector<Argument> outputs;
};

using ferrule::InputKind;
using ferrule::OutputKind;

struct InputSpec {
  InputKind kind = InputKind::kUserInput;
  /// What callers know it as: a user input's name, or else the tensor's in its module.
  std::string target;
  DType dtype = DType::kNone;
  std::vector<Extent> shape;
  /// For all but a user input.
  std::optional<ir::Tensor> value;
  /// A user input of rank 0 that the graph takes as a number, and not as a tensor.
  bool is_number = false;
};

struct OutputSpec {
  OutputKind kind = OutputKind::kUserOutput;
  /// A user output's name, or else the target of the input that takes the value.
  std::string target;
};

/// An input may be changed by an output, or in place by a node.
struct Program {
  Graph graph;
  /// One for each of the graph's.
  std::vector<InputSpec> inputs;
  std::vector<OutputSpec> outputs;
  /// By dimension. A `max` of INT64_MAX is no bound.
  std::map<std::string, Bounds> bounds;
  /// As in ir::Graph.
  std::vector<std::pair<std::string, std::string>> origin;
  std::vector<std::pair<std::string, std::string>> metadata;
};

/// Calls `visit(name)` for each Reference in an argument, but for none inside a graph.
template <class Visit>
void for_each_reference(const Argument& argument, Visit&& visit) {
  if (const auto* reference = argument.as<Reference>()) visit(reference->name);
  if (const auto* list = argument.as<Argument::List>()) {
    for (const Argument& element : *list) for_each_reference(element, visit);
  }
}

/// The same over all that a node takes.
template <class Visit>
void for_each_reference(const Node& node, Visit&& visit) {
  for (const Argument& argument : node.arguments) for_each_reference(argument, visit);
  for (const auto& keyword : node.keywords) for_each_reference(keyword.second, visit);
}

/// Calls `visit(graph)` for each graph that a node takes, but for none inside those.
template <class Visit>
void for_each_graph(const Node& node, Visit&& visit) {
  const auto look_at = [&](const Argument& argument) {
    if (const auto* graph = argument.as<std::shared_ptr<const Graph>>()) visit(**graph);
  };
  for (const Argument& argument : node.arguments) look_at(argument);
  for (const auto& keyword : node.keywords) look_at(keyword.second);
}

}  // namespace ferrule::aten
