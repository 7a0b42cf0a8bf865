#pragma once

#include "ir/graph.h"

namespace ferrule::edge {

/// Gives each state a fixed shape, as a buffer needs. One of open size is kept at its bounds, beside a new
/// state that holds its shape. Fails if it has no bounds.
void fix_state_shapes(ir::Graph& graph);

/// In the block and in its regions.
void replace_uses(ir::Block& block, ir::Value old, ir::Value better);

}  // namespace ferrule::edge
