// ExecuTorch plans no memory itself, so every tensor needs a largest shape.
#pragma once

#include <string>
#include <vector>

#include "ir/substitution.h"

namespace ferrule::pte_export {

/// Fails if there is none, or if the runtime cannot hold it.
std::vector<int64_t> largest_shape(const ir::Type& type);

/// A line for each input and each node that brings in a size with no bound, with what to do about it.
std::vector<std::string> missing_bounds(const ir::Graph& graph, ir::Substitution& growth);

}  // namespace ferrule::pte_export
