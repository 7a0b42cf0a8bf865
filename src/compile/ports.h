#pragma once

#include <vector>

#include "compile/plan.h"

namespace ferrule {

/// The buffers of a graph's parameters and results, in their order.
struct Ports {
  std::vector<View> parameters;
  std::vector<View> results;
};

/// Writes a graph's inputs, outputs and state into its plan.
Ports add_ports(const ir::Graph& graph, Plan& plan);

}  // namespace ferrule
