// Builds the IR of a graph's nodes, one at a time.
#pragma once

#include <string>
#include <unordered_map>

#include "import/aten/item.h"

namespace ferrule::aten {

class Interpreter {
 public:
  explicit Interpreter(ir::Builder& builder) : builder_(builder) {}

  void define(const std::string& name, Item item);
  /// Fails on a name that is not defined.
  Item evaluate(const Argument& argument) const;

  /// Defines the names in the node's result. An error names the node.
  void run(const Node& node);

 private:
  void assign(const Argument& pattern, const Item& item);

  ir::Builder& builder_;
  std::unordered_map<std::string, Item> items_;
};

/// The outputs of a graph that an operator takes, built on `inputs`. Inside a region of the IR, give it
/// tensors of its own, and not those of the graph around it.
Items run_graph(ir::Builder& builder, const Graph& graph, const Items& inputs);

}  // namespace ferrule::aten
