// The nodes of an XNNPACK graph that have weights or windows.
#pragma once

#include "import/pte/xnnpack_values.h"

namespace ferrule::pte {

/// Builds the node if it is one of them, and returns whether it is.
bool lift_layer(XnnpackValues& values, const xnn::Node& node);

/// `x` within the node's limits, if it has any. These are divided by `scale`, as `x` has been.
Value limited(Value x, const xnn::Node& node, float scale = 1);

}  // namespace ferrule::pte
