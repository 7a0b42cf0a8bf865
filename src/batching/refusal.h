#pragma once

#include <string_view>

#include "ir/error.h"
#include "ir/op.h"

namespace ferrule::batching {

/// Ends a proof. `what` is said of the node, as in "mixes the rows".
[[noreturn]] inline void refuse(const ir::Node& node, std::string_view what) {
  unsupported("{} {}", node.origin != nullptr ? node.origin->describe() : std::string(node.op->name()), what);
}

/// The output's axis that an input's axis becomes, position for position; -1 if there is none.
inline int kept_axis(const ir::AxisMap& map, size_t input, int axis) {
  for (const ir::AxisLink& link : map) {
    if (link.input != static_cast<int>(input) || link.input_axis != axis) continue;
    const ir::Window& window = link.window;
    const bool is_one_tap = link.kind == ir::AxisLink::Kind::kWindowed && window.size == 1 &&
                            window.stride == 1 && window.pad_before == 0 && window.pad_after == 0 &&
                            !window.count;
    if (link.kind == ir::AxisLink::Kind::kKept || is_one_tap) return link.output_axis;
  }
  return -1;
}

}  // namespace ferrule::batching
