#pragma once

#include "ir/op.h"

namespace ferrule::batching {

/// The operator's own axis map, and for an Index one that follows from its operands.
ir::AxisMap links_of(const ir::Node& node);

/// The output's axis that an input's axis becomes, position for position; -1 if there is none.
int kept_axis(const ir::AxisMap& map, size_t input, int axis);

}  // namespace ferrule::batching
