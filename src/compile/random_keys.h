#pragma once

#include "ir/graph.h"

namespace ferrule {

/// Turns each ir::Draw into an ir::Random, whose key holds the seed, the node's number, the call's number and
/// the pass of each loop around it. So kernels stay free of state, and a reset starts the draws over.
///
/// The calls are counted in a new state, "random_calls". No output of the source model feeds it, so its
/// output's name is empty. A graph without draws is left as it is.
void key_random_draws(ir::Graph& graph);

}  // namespace ferrule
