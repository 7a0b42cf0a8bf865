#pragma once

#include "ir/graph.h"

namespace ferrule::ir {

/// Throws unless each value is defined once, before it is used and where it can be seen, and each region's
/// results fit its node. `stage` names what made the graph, for the message: a failure is a fault of
/// Ferrule's.
void verify(const Graph& graph, std::string_view stage);

}  // namespace ferrule::ir
