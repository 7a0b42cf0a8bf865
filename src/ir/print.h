#pragma once

#include <string>

#include "ir/graph.h"

namespace ferrule::ir {

/// A line for each node, with values numbered in order of appearance.
std::string to_string(const Graph& graph);

}  // namespace ferrule::ir
