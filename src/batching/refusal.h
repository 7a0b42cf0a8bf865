#pragma once

#include <string_view>

#include "ir/error.h"
#include "ir/op.h"

namespace ferrule::batching {

/// Ends a proof. `what` is said of the node, as in "mixes the rows".
[[noreturn]] inline void refuse(const ir::Node& node, std::string_view what) {
  unsupported("{} {}", node.origin != nullptr ? node.origin->describe() : std::string(node.op->name()), what);
}

}  // namespace ferrule::batching
