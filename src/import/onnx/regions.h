// The IR's branches and loops, for items of any kind.
#pragma once

#include <functional>

#include "import/onnx/sequence.h"

namespace ferrule::onnx {

/// As ir::conditional. Items whose kinds differ between the branches count as ranks that differ.
Items choose_items(Value condition, const std::function<Items()>& then_branch,
                   const std::function<Items()>& else_branch);

/// What one pass of a loop gives.
struct Pass {
  /// A bool scalar. If it is absent, only the limit ends the loop.
  Value goes_on;
  Items carried;
  /// Each joins those of the earlier passes.
  Values rows;
};

struct LoopDef {
  /// The most passes, as an int64 scalar. Absent if there is no limit.
  Value limit;
  /// Whether there is a first pass, as a bool scalar. Absent if only the limit says.
  Value begins;
  Items initial;
  size_t row_count = 0;
  /// It may be called many times. The counter is an int64 scalar.
  std::function<Pass(Value counter, const Items& carried)> body;
};

/// The last carried items, and then a sequence for each row.
Items repeat(ir::Builder& builder, const LoopDef& loop);

}  // namespace ferrule::onnx
