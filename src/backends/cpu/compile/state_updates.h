// States whose next value is mostly the current one, and so need not be written whole.
#pragma once

#include <vector>

#include "compile/ports.h"
#include "ir/ops.h"

namespace ferrule::cpu {

class Lowering;

/// For each of the graph's states, how it can be updated.
std::vector<StateUpdate> choose_state_updates(const ir::Graph& graph);

/// Tells the lowering where the values lie that those updates work on.
void place_state_updates(Lowering& lowering, const std::vector<StateUpdate>& updates, const Ports& ports);

}  // namespace ferrule::cpu
