// Questions about a graph's structure that several stages of the compiler ask.
#pragma once

#include "ir/graph.h"

namespace ferrule::passes {

/// Whether `test(const Node&)` holds for a node of the block, or of a region in it.
template <class Test>
bool any_node(const ir::Block& block, const Test& test) {
  bool found = false;
  ir::for_each_node(block, [&](const ir::Node& node) { found = found || test(node); });
  return found;
}

bool is_elementwise(const ir::Node& node);

/// Its inputs, and then all that its regions use. None is absent, and one may come several times.
ir::Values values_used_by(const ir::Node& node);

/// The dimensions that get their values when a node runs.
ir::Shape dimensions_bound_by(const ir::Node& node);

/// `value` without the reshapes and transposes at its end.
ir::Value before_rearranging(ir::Value value);

}  // namespace ferrule::passes
