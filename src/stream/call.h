#pragma once

#include <string>

#include "stream/lead_in.h"
#include "stream/trace.h"

namespace ferrule::stream {

struct CallPlan {
  ir::Size block;
  /// By result: its stage, or kNoStage.
  std::vector<int> outputs;
  /// Without them, the first call runs the zeros before the signal itself.
  std::optional<Memories> memories;
  std::string state_prefix;
};

/// Completes the traced graph as one that takes a block, with a state for each memory.
void build_call(ir::Builder& builder, Trace& trace, const Schedule& schedule, const CallPlan& plan);

}  // namespace ferrule::stream
