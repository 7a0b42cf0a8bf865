#include "compile/memory_plan.h"

#include <algorithm>

#include "base/limits.h"
#include "format/placement.h"
#include "ir/strides.h"

namespace ferrule {
namespace {

/// Largest first, each in the lowest gap among the buffers that are alive with it.
std::vector<int64_t> pack_greedily(const std::vector<fb::Buffer>& buffers, const std::vector<int64_t>& bytes,
                                   size_t times) {
  // Finding neighbours by period keeps the time linear in the length of the plan.
  constexpr int kPeriod = 16;
  std::vector<std::vector<size_t>> placed_by_period(times / kPeriod + 1);
  std::vector<int64_t> offsets(buffers.size());
  ir::Order largest_first = ir::row_major(buffers.size());
  std::ranges::stable_sort(largest_first, std::ranges::greater(),
                           [&](int index) { return bytes[static_cast<size_t>(index)]; });

  std::vector<size_t> neighbours;
  for (const int signed_index : largest_first) {
    const auto index = static_cast<size_t>(signed_index);
    const fb::Buffer& buffer = buffers[index];
    if (!is_in_arena(buffer.kind())) continue;
    neighbours.clear();
    for (int period = buffer.first() / kPeriod; period <= buffer.last() / kPeriod; ++period) {
      std::vector<size_t>& placed = placed_by_period[static_cast<size_t>(period)];
      for (const size_t other : placed) {
        const int meeting = std::max(buffer.first(), buffers[other].first());
        if (meeting / kPeriod == period && meeting <= std::min(buffer.last(), buffers[other].last()))
          neighbours.push_back(other);
      }
      placed.push_back(index);
    }
    std::ranges::sort(neighbours, {}, [&](size_t other) { return offsets[other]; });
    for (const size_t other : neighbours) {
      if (saturating_add(offsets[index], bytes[index]) <= offsets[other]) break;
      offsets[index] = std::max(offsets[index], saturating_add(offsets[other], bytes[other]));
    }
  }
  return offsets;
}

void reorder_buffers(fb::MethodT& method, const ir::Order& order) {
  const ir::Order new_index = ir::inverse(order);
  const auto renumber = [&](int& buffer) {
    if (buffer >= 0) buffer = new_index[static_cast<size_t>(buffer)];
  };
  method.buffers = ir::permuted(method.buffers, order);
  for (const auto& tensor : method.tensors) renumber(tensor->buffer);
  for (const auto& port : method.inputs) renumber(port->buffer);
  for (const auto& port : method.outputs) renumber(port->buffer);
  for (const auto& state : method.states) {
    renumber(state->current->buffer);
    renumber(state->next->buffer);
  }
}

int64_t bytes_at_bounds(const fb::MethodT& method, size_t times) {
  std::vector<int64_t> heights(times);
  Skyline skyline(heights);
  for (const fb::Buffer& buffer : method.buffers) {
    if (!is_in_arena(buffer.kind())) continue;
    const int64_t most = method.sizes[static_cast<size_t>(buffer.bytes())].max();
    if (most > kMaxElements) return -1;
    skyline.place(buffer, std::max<int64_t>(most, 0));
  }
  return skyline.top();
}

}  // namespace

void plan_memory(fb::MethodT& method, const std::vector<int64_t>& typical_bytes) {
  const size_t times = method.steps.size() + 2;
  std::vector<int64_t> bytes;
  for (const int64_t typical : typical_bytes) {
    bytes.push_back(
        round_up(std::clamp<int64_t>(typical, 1, kMaxElements), static_cast<int64_t>(kAlignment)));
  }
  const std::vector<int64_t> offsets = pack_greedily(method.buffers, bytes, times);
  ir::Order lowest_first = ir::row_major(offsets.size());
  std::ranges::stable_sort(lowest_first, {}, [&](int index) { return offsets[static_cast<size_t>(index)]; });
  reorder_buffers(method, lowest_first);
  method.arena_bytes = bytes_at_bounds(method, times);
}

}  // namespace ferrule
