// What can be told of a graph without building it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "import/aten/program.h"

namespace ferrule::aten {

/// The inputs that a node may change in place, directly or through views.
std::set<std::string> inputs_written(const Graph& graph);

/// The nodes that `wanted` needs, in order, with those that change a tensor and those that check what is
/// needed.
std::vector<const Node*> needed_nodes(const Graph& graph, std::set<std::string> wanted);

/// Fails with all the operators that the table lacks, inner graphs' too.
void require_supported(const std::vector<const Node*>& nodes);

}  // namespace ferrule::aten
