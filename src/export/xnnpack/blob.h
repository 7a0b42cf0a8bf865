#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace ferrule::xnnpack_export {

/// The blob for a subgraph of supported nodes, which it rewrites. A call takes the float32 inputs and then
/// the outputs, all row-major.
std::vector<std::byte> write_blob(ir::Graph& subgraph);

}  // namespace ferrule::xnnpack_export
