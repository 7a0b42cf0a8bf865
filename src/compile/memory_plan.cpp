#include "compile/memory_plan.h"

#include <algorithm>

#include "base/limits.h"
#include "compile/packing.h"
#include "format/placement.h"
#include "ir/strides.h"

namespace ferrule {
namespace {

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
  std::vector<Tenancy> tenancies(method.buffers.size());
  for (size_t i = 0; i < tenancies.size(); ++i) {
    const fb::Buffer& buffer = method.buffers[i];
    if (!is_in_arena(buffer.kind())) continue;
    const int64_t bytes = std::clamp<int64_t>(typical_bytes[i], 1, kMaxElements);
    tenancies[i] = {buffer.first(), buffer.last(), round_up(bytes, static_cast<int64_t>(kAlignment))};
  }
  const std::vector<int64_t> offsets = pack_greedily(tenancies);
  ir::Order lowest_first = ir::row_major(offsets.size());
  std::ranges::stable_sort(lowest_first, {}, [&](int index) { return offsets[static_cast<size_t>(index)]; });
  reorder_buffers(method, lowest_first);
  method.arena_bytes = bytes_at_bounds(method, times);
}

}  // namespace ferrule
