#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace ferrule::stream {

/// Integers that start at `first`, and rise by a constant along each axis.
struct EvenSteps {
  int64_t first = 0;
  /// 0 for an axis of extent 1.
  std::vector<int64_t> steps;
};

/// Nothing unless the indices can be shown to have that form.
std::optional<EvenSteps> even_steps(ir::Value indices);

}  // namespace ferrule::stream
