// Writes a resized tensor row by row. A row is the resized axis that is innermost in y, with the unchanged
// axis inside it, if there is one, as its channels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/movement/resize_taps.h"

namespace ferrule::cpu {

/// Linear and cubic resizing take this many channels at a time.
inline constexpr int64_t kResizeChannels = 128;

struct ResizeJob {
  const Operand& x;
  const Operand& y;
  /// For each axis, of width 0 if it is unchanged. At least one is not. The tables are overwritten.
  const ResizeTaps* taps;
  bool is_nearest;
  Isa isa;
  size_t threads;
  /// For each thread, `row_bytes` that hold a row of x.
  std::byte* rows;
  int64_t row_bytes;
};

void resize_rows(const ResizeJob& job, std::byte* y, std::byte* x, ThreadPool* pool);

}  // namespace ferrule::cpu
