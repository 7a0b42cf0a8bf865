// Hands part of a graph, or all of it, to a backend. Each function returns the backend's inner reports.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "compile/backend.h"

namespace ferrule {

/// What a profile or a drawing calls the step that stands for these nodes.
ir::Origin origin_of_subgraph(const std::vector<ir::Node*>& nodes);

/// Replaces `nodes`, which are next to each other in the body, with one Delegated node.
std::vector<BackendReport> delegate(ir::Graph& graph, const std::vector<ir::Node*>& nodes,
                                    const CompileBackend& backend, int number,
                                    const std::set<std::string>& shared_states);

/// Leaves a graph that only calls the backend, which holds all the state.
std::vector<BackendReport> delegate_whole(ir::Graph& graph, const CompileBackend& backend);

/// The dimensions that a node's types and attributes depend on.
void collect_dimensions(const ir::Node& node, std::vector<ir::Dimension>& dimensions);

}  // namespace ferrule
