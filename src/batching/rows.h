#pragma once

#include <vector>

#include "batching/port_axes.h"

namespace ferrule::batching {

/// Shows that each row of the batch gets what it would get in any other place, beside any other rows, and in
/// a batch of any other size that the graph takes. Returns each output's batch axis, which is -1 for one that
/// no row affects. Throws with the reason.
std::vector<int> prove_rows_apart(const ir::Graph& graph, Guess& guess);

}  // namespace ferrule::batching
