#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace ferrule::coreml {

/// Leaves only calls of MIL's operators, regions, and nodes that bind or check sizes. Returns a line for each
/// node that cannot be expressed.
std::vector<std::string> lower(ir::Graph& graph, bool in_halves);

}  // namespace ferrule::coreml
