#pragma once

#include <memory>
#include <vector>

#include "ferrule/compiler.hpp"
#include "partition/placement.h"

namespace ferrule {

/// Finds the backends that the options name, and checks that the graphs have what the pins' patterns ask for.
Placement choose_backends(const CompileOptions& options,
                          const std::vector<std::unique_ptr<ir::Graph>>& graphs);

/// The part of that which needs no graph, so that a misspelt name is reported at once.
void check_backend_names(const CompileOptions& options);

}  // namespace ferrule
