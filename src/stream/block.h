#pragma once

#include "ferrule/compiler.hpp"
#include "ir/graph.h"

namespace ferrule::stream {

/// The length of the whole signal, which all streamed inputs must share.
ir::Size signal_length(const ir::Graph& graph);

/// The samples that a call takes: a constant or a new dimension, as --shape and --dim say.
ir::Size block_size(ir::Graph& graph, const CompileOptions& options);

}  // namespace ferrule::stream
