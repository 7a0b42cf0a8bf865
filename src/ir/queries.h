// Questions about a graph's structure that several stages of the compiler ask.
#pragma once

#include "ir/graph.h"

namespace ferrule::ir {

/// Whether `test(const Node&)` holds for a node of the block, or of a region in it.
template <class Test>
bool any_node(const Block& block, const Test& test) {
  bool found = false;
  for_each_node(block, [&](const Node& node) { found = found || test(node); });
  return found;
}

bool is_elementwise(const Node& node);

/// Its inputs, and then all that its regions use. None is absent, and one may come several times.
Values values_used_by(const Node& node);

/// The dimensions that get their values when a node runs.
Shape dimensions_bound_by(const Node& node);

/// `value` without the reshapes and transposes at its end.
Value before_rearranging(Value value);

}  // namespace ferrule::ir
