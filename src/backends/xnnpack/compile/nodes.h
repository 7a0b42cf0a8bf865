#pragma once

#include "backends/xnnpack/compile/layouts.h"

namespace ferrule::xnnpack {

/// Adds XNNPACK's nodes for a graph, none of whose nodes refusal_of() refuses.
void lower_nodes(const ir::Graph& graph, Layouts& layouts, BlobBuilder& blob);

}  // namespace ferrule::xnnpack
