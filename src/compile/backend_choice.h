#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/compile/precision.h"
#include "ferrule/compiler.hpp"
#include "partition/placement.h"

namespace ferrule {

cpu::Precision product_precision(const CompileOptions& options);

/// Finds the backends that the options name. It needs no graph, so a misspelt name is reported at once.
Placement choose_backends(const CompileOptions& options);

/// Checks that the graphs have what the pins' patterns ask for, and notes the states that they share.
Placement fit_to_graphs(Placement placement, const std::vector<std::unique_ptr<ir::Graph>>& graphs);

}  // namespace ferrule
