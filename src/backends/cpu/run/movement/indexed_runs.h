// Moves runs of elements between evenly spaced places and a list of offsets.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ferrule::cpu {

/// Steps are in bytes.
struct IndexedRuns {
  int64_t extent;
  int64_t even_step;
  int64_t indexed_step;
  /// From the start of one run to the next, on the evenly spaced side.
  int64_t spacing;
};

/// Run i lies at `even + i * runs.spacing`, and at `indexed + offsets[i]`.
using MoveRuns = void (*)(const IndexedRuns& runs, std::byte* even, std::byte* indexed,
                          std::span<const int64_t> offsets);

/// From the indexed side to the even one, and the other way.
MoveRuns find_run_gatherer(const IndexedRuns& runs, int64_t element_bytes);
MoveRuns find_run_scatterer(const IndexedRuns& runs, int64_t element_bytes);

/// Calls `body(even, indexed)` with the addresses of each element, in order.
template <class Body>
[[gnu::always_inline]] inline void for_each_indexed(IndexedRuns runs, std::byte* even, std::byte* indexed,
                                                    std::span<const int64_t> offsets, const Body& body) {
  const auto count = static_cast<int64_t>(offsets.size());
  const int64_t* offset = offsets.data();
  if (runs.extent == 1) {
#pragma GCC unroll 2
    for (int64_t run = 0; run < count; ++run) body(even + run * runs.spacing, indexed + offset[run]);
    return;
  }
  for (int64_t run = 0; run < count; ++run) {
    std::byte* even_run = even + run * runs.spacing;
    std::byte* indexed_run = indexed + offset[run];
    for (int64_t i = 0; i < runs.extent; ++i)
      body(even_run + i * runs.even_step, indexed_run + i * runs.indexed_step);
  }
}

}  // namespace ferrule::cpu
