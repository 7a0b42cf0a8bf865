// Applies the table to a graph.
#pragma once

#include "export/aten/edge.h"

namespace ferrule::edge {

/// Leaves only AtenCall, Scan, If, Loop, ReadSize and Check. Fails with every node that is refused.
void lower(ir::Graph& graph, const Options& options);
/// The same, but it leaves such nodes as they are, and returns a line for each.
std::vector<std::string> try_to_lower(ir::Graph& graph, const Options& options);

/// Only the random draws, which the rewrites would give a state that counts calls. torch has its own
/// generator.
void lower_draws(ir::Graph& graph);

}  // namespace ferrule::edge
