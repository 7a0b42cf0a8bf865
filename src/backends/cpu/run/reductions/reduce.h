// The plan that Reduce's plain and vector loops share.
#pragma once

#include <cstdint>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/loop_nest.h"
#include "base/kinds.h"

namespace ferrule::cpu {

struct ReducePlan {
  ReduceKind kind;
  int64_t tasks;
  /// What the tasks share out: outputs, or rows or tiles of them.
  int64_t pieces;
  /// How many elements fold into each of y's.
  int64_t count;
  /// Over x and y. Both nests follow x's order in memory.
  LoopNest<2> kept;
  LoopNest<1> reduced;
};

/// Null if the layout does not suit vectors. Otherwise it also sets the plan's tasks and pieces.
Execute plan_vector_reduce(ReducePlan& plan, const StepSetup& step);

}  // namespace ferrule::cpu
