#pragma once

#include "ir/graph.h"

namespace ferrule {

/// Notes whether the graph uses a denormal number by itself, as log(x + 1e-40) does to stay finite.
/// Flushing would turn that into zero. Weights that training has shrunk so far do not count: they are what
/// flushing is for.
void note_denormal_scalars(ir::Graph& graph);

}  // namespace ferrule
