#pragma once

#include <vector>

#include "compile/plan.h"

namespace ferrule {

/// How a state gets its next value: see StateUpdate in format/program.fbs.
struct StateUpdate {
  fb::StateUpdate kind = fb::StateUpdate::Swap;
  /// For Append, the concatenation. For Patch, the scatter, unless the state never changes.
  ir::Value changed;
  /// For Append: the layout, and where the next value begins along its outermost axis.
  ir::Order order;
  ir::Size start;
  /// For Swap: whether the next value's size depends on data.
  bool is_late = false;
};

/// The buffers of a graph's parameters and results, in their order.
struct Ports {
  std::vector<View> parameters;
  std::vector<View> results;
  /// For each state: the whole buffer of its next value.
  std::vector<View> windows;
};

/// Fills in the graph's `input_samples`, before a backend takes the nodes that show them.
void note_input_samples(ir::Graph& graph);

/// The shape that a state has after a reset.
ir::Shape initial_shape(const ir::Graph& graph, const ir::StatePair& pair);

/// Writes a graph's inputs, outputs and state into its plan. `updates` has an entry for each state.
Ports add_ports(const ir::Graph& graph, const std::vector<StateUpdate>& updates, Plan& plan);

}  // namespace ferrule
