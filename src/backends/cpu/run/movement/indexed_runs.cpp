#include "backends/cpu/run/movement/indexed_runs.h"

#include <cstring>

#include "backends/cpu/run/movement/elements.h"

namespace ferrule::cpu {
namespace {

template <bool kGathers, class Copier>
void move_bytes(const IndexedRuns& runs, std::byte* even, std::byte* indexed,
                std::span<const int64_t> offsets) {
  const auto bytes = static_cast<size_t>(runs.extent * runs.even_step);
  for_each_indexed({1, 0, 0, runs.spacing}, even, indexed, offsets, [bytes](std::byte* a, std::byte* b) {
    Copier{}(kGathers ? a : b, kGathers ? b : a, bytes);
  });
}

template <bool kGathers, size_t kSize>
void move_elements(const IndexedRuns& runs, std::byte* even, std::byte* indexed,
                   std::span<const int64_t> offsets) {
  for_each_indexed(runs, even, indexed, offsets, [](std::byte* a, std::byte* b) {
    std::memcpy(kGathers ? a : b, kGathers ? b : a, kSize);
  });
}

template <bool kGathers>
MoveRuns find_mover(const IndexedRuns& runs, int64_t size) {
  if (runs.extent > 1 && runs.even_step == size && runs.indexed_step == size) {
    return visit_run_copier(static_cast<size_t>(runs.extent * size),
                            []<class Copier>(Copier) { return &move_bytes<kGathers, Copier>; });
  }
  return visit_element_size(size, [](auto bytes) { return &move_elements<kGathers, bytes()>; });
}

}  // namespace

MoveRuns find_run_gatherer(const IndexedRuns& runs, int64_t element_bytes) {
  return find_mover<true>(runs, element_bytes);
}

MoveRuns find_run_scatterer(const IndexedRuns& runs, int64_t element_bytes) {
  return find_mover<false>(runs, element_bytes);
}

}  // namespace ferrule::cpu
