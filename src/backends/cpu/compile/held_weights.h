#pragma once

#include "ir/builder.h"

namespace ferrule::cpu {

/// Removes each Hold, and moves what is computed from held weights alone to just before its first use.
/// Quantisers put those nodes at the start, where all the weights would be in memory as floats at once.
void release_held_weights(ir::Graph& graph);

}  // namespace ferrule::cpu
