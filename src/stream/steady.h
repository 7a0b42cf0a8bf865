#pragma once

#include <functional>

#include "ir/graph.h"
#include "stream/length.h"

namespace ferrule::stream {

/// For a value that is not streamed, but has an axis as long as the signal: one position of that axis, if all
/// are known to be the same; else an absent value. `varies` tells which values depend on the signal's length.
ir::Value steady_value(ir::Value value, int axis, SignalLength& length,
                       const std::function<bool(ir::Value)>& varies);

/// With each axis along which nothing changes cut to extent 1.
ir::Tensor without_repeats(ir::Tensor tensor);

}  // namespace ferrule::stream
