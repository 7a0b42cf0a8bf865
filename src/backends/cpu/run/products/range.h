#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu {

struct Range {
  int64_t begin;
  int64_t end;
};

/// A task's part of `extent`, which is cut only at multiples of `unit`.
inline Range task_share(int64_t task, int64_t tasks, int64_t extent, int64_t unit) {
  if (tasks == 1) return {0, extent};
  const int64_t pieces = ceil_div(extent, unit);
  return {task_begin(task, tasks, pieces) * unit,
          std::min(extent, task_begin(task + 1, tasks, pieces) * unit)};
}

}  // namespace ferrule::cpu
