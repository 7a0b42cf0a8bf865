#pragma once

#include "compile/compile_graph.h"
#include "ferrule/compiler.hpp"

namespace ferrule {

/// As add_method(), and the method also says how its requests may run together, and has a packed form if it
/// can. `graph` was imported from `source` with `options`.
void add_batched_method(ir::Graph& graph, const Source& source, const CompileOptions& options,
                        const GraphOptions& settings, Draft& draft);

}  // namespace ferrule
