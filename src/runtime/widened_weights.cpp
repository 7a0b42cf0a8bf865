#include "runtime/widened_weights.h"

#include <algorithm>

#include "base/half.h"
#include "base/limits.h"

namespace ferrule {

bool WidenedWeights::widen(File& file, const Allocator& allocator, Status& status) {
  const auto& entries = *file.metadata->weights();
  if (!weights_.allocate(allocator, entries.size(), status)) return false;

  // The writer stores weights in order, so one that does not begin after all before it repeats one of them.
  const auto for_each_halved = [&](auto&& visit) {
    uint64_t end = 0;
    for (uint32_t i = 0; i < entries.size(); ++i) {
      if (!entries[i]->is_halved()) continue;
      const bool is_new = entries[i]->offset() >= end;
      visit(i, *entries[i], is_new);
      if (is_new) end = entries[i]->offset() + entries[i]->bytes();
    }
  };
  const auto room = [](const fb::Weight& entry) {
    return (2 * entry.bytes() + kAlignment - 1) / kAlignment * kAlignment;
  };
  uint64_t total = 0;
  for_each_halved([&](uint32_t, const fb::Weight& entry, bool is_new) { total += is_new ? room(entry) : 0; });
  if (!floats_.allocate(allocator, total, status)) return false;

  for (uint32_t i = 0; i < entries.size(); ++i) weights_[i] = file.weight(static_cast<int>(i));
  Array<uint32_t> widened;
  if (!widened.allocate(allocator, entries.size(), status)) return false;
  uint32_t* widened_end = widened.begin();
  std::byte* next = floats_.data();
  bool is_sound = true;
  for_each_halved([&](uint32_t i, const fb::Weight& entry, bool is_new) {
    if (!is_new) {
      const uint32_t* same = std::partition_point(
          widened.begin(), widened_end, [&](uint32_t j) { return entries[j]->offset() < entry.offset(); });
      is_sound = is_sound && same != widened_end && entries[*same]->offset() == entry.offset() &&
                 entries[*same]->bytes() == entry.bytes();
      if (is_sound) weights_[i] = weights_[*same];
      return;
    }
    const size_t count = weights_[i].size() / sizeof(Float16);
    const auto* halves = reinterpret_cast<const Float16*>(weights_[i].data());
    std::transform(halves, halves + count, reinterpret_cast<float*>(next),
                   [](Float16 half) { return static_cast<float>(half); });
    weights_[i] = {next, count * sizeof(float)};
    next += room(entry);
    *widened_end++ = i;
  });
  if (!is_sound) return damaged(status, "its 16-bit weights overlap");
  file.widened = weights_.data();
  return true;
}

}  // namespace ferrule
