#include "compile/packing.h"

#include <algorithm>

#include "base/checked.h"
#include "ir/strides.h"

namespace ferrule {

std::vector<int64_t> pack_greedily(const std::vector<Tenancy>& buffers) {
  // Finding neighbours by period keeps the time linear in the length of the plan.
  constexpr int kPeriod = 16;
  int end = 0;
  for (const Tenancy& buffer : buffers) end = std::max(end, buffer.last);
  std::vector<std::vector<size_t>> placed_by_period(static_cast<size_t>(end / kPeriod) + 1);
  std::vector<int64_t> offsets(buffers.size());
  ir::Order largest_first = ir::row_major(buffers.size());
  std::ranges::stable_sort(largest_first, std::ranges::greater(),
                           [&](int index) { return buffers[static_cast<size_t>(index)].bytes; });

  std::vector<size_t> neighbours;
  for (const int signed_index : largest_first) {
    const auto index = static_cast<size_t>(signed_index);
    const Tenancy& buffer = buffers[index];
    if (buffer.bytes == 0) continue;
    neighbours.clear();
    for (int period = buffer.first / kPeriod; period <= buffer.last / kPeriod; ++period) {
      std::vector<size_t>& placed = placed_by_period[static_cast<size_t>(period)];
      for (const size_t other : placed) {
        const int meeting = std::max(buffer.first, buffers[other].first);
        if (meeting / kPeriod == period && meeting <= std::min(buffer.last, buffers[other].last))
          neighbours.push_back(other);
      }
      placed.push_back(index);
    }
    std::ranges::sort(neighbours, {}, [&](size_t other) { return offsets[other]; });
    for (const size_t other : neighbours) {
      if (saturating_add(offsets[index], buffer.bytes) <= offsets[other]) break;
      offsets[index] = std::max(offsets[index], saturating_add(offsets[other], buffers[other].bytes));
    }
  }
  return offsets;
}

}  // namespace ferrule
