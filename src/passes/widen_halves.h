#pragma once

#include <functional>

#include "ir/builder.h"

namespace ferrule::passes {

/// Has each node that computes with 16-bit floats do so in float32, unless it is one that `spares` picks.
void widen_halves(ir::Graph& graph, const ir::Evaluator& evaluator,
                  const std::function<bool(const ir::Node&)>& spares);

}  // namespace ferrule::passes
