// Splits a graph between backends.
#pragma once

#include <vector>

#include "ir/builder.h"
#include "partition/placement.h"

namespace ferrule {

/// Replaces what the backends take with Delegated nodes, in as few subgraphs as the order of the data allows.
/// The rest stays for the CPU, whose report comes last. With no backend to ask, it does and reports nothing.
std::vector<BackendReport> partition(ir::Graph& graph, const Placement& placement,
                                     const ir::Evaluator& evaluator);

}  // namespace ferrule
