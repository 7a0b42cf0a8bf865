#pragma once

#include "ir/builder.h"
#include "partition/placement.h"

namespace ferrule {

/// Decomposes each composite whose first choice of backend refuses it whole, but takes all its parts.
void decompose_for_backends(ir::Graph& graph, const Placement& placement, const ir::Evaluator& evaluator);

}  // namespace ferrule
