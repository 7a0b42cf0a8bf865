// First fit over a list of free blocks in order of address. A block in use has no header, since release is
// told its size.
#include "ferrule/fixed_allocator.h"

#include <algorithm>
#include <cstdint>
#include <new>

namespace ferrule {
namespace {

struct FreeBlock {
  size_t bytes;
  FreeBlock* next;
};

/// Every block starts and ends on a multiple of this, so whatever is left over can hold a FreeBlock.
constexpr size_t kGranule = sizeof(FreeBlock);

struct alignas(kGranule) FixedPool {
  FreeBlock* first;
  uintptr_t buffer;
  size_t in_use;
  size_t peak;
};

uintptr_t address_of(const void* memory) { return reinterpret_cast<uintptr_t>(memory); }

/// What to add to reach a multiple of `alignment`, which is a power of two.
size_t padding_for(uintptr_t number, size_t alignment) { return (0 - number) & (alignment - 1); }

size_t in_granules(size_t bytes) { return std::max(bytes + padding_for(bytes, kGranule), kGranule); }

void* take_block(void* context, size_t bytes, size_t alignment) {
  if (context == nullptr || bytes > SIZE_MAX - kGranule) return nullptr;
  FixedPool& pool = *static_cast<FixedPool*>(context);
  bytes = in_granules(bytes);
  for (FreeBlock** link = &pool.first; *link != nullptr; link = &(*link)->next) {
    FreeBlock& block = **link;
    const size_t before = padding_for(address_of(&block), std::max(alignment, kGranule));
    if (before > block.bytes || bytes > block.bytes - before) continue;
    std::byte* taken = reinterpret_cast<std::byte*>(&block) + before;
    const size_t after = block.bytes - before - bytes;
    FreeBlock* rest = after > 0 ? new (taken + bytes) FreeBlock{after, block.next} : block.next;
    if (before > 0) {
      block = {before, rest};
    } else {
      *link = rest;
    }
    pool.in_use += bytes;
    pool.peak = std::max<size_t>(pool.peak, address_of(taken) + bytes - pool.buffer);
    return taken;
  }
  return nullptr;
}

void join_next_if_adjacent(FreeBlock& block) {
  if (address_of(&block) + block.bytes == address_of(block.next))
    block = {block.bytes + block.next->bytes, block.next->next};
}

void return_block(void* context, void* memory, size_t bytes) {
  if (memory == nullptr) return;
  FixedPool& pool = *static_cast<FixedPool*>(context);
  FreeBlock* previous = nullptr;
  FreeBlock** link = &pool.first;
  for (; *link != nullptr && address_of(*link) < address_of(memory); link = &previous->next) previous = *link;
  *link = new (memory) FreeBlock{in_granules(bytes), *link};
  pool.in_use -= (*link)->bytes;
  join_next_if_adjacent(**link);
  if (previous != nullptr) join_next_if_adjacent(*previous);
}

}  // namespace
}  // namespace ferrule

using ferrule::FixedPool;

ferrule_allocator ferrule_fixed_allocator(void* buffer, size_t bytes) {
  using ferrule::kGranule;
  const size_t padding = ferrule::padding_for(ferrule::address_of(buffer), kGranule);
  const size_t records = padding + sizeof(FixedPool);
  FixedPool* pool = nullptr;
  if (buffer != nullptr && bytes >= records + kGranule) {
    auto* start = static_cast<std::byte*>(buffer);
    auto* all = new (start + records) ferrule::FreeBlock{(bytes - records) / kGranule * kGranule, nullptr};
    pool = new (start + padding) FixedPool{all, ferrule::address_of(buffer), 0, 0};
  }
  return {ferrule::take_block, ferrule::return_block, pool};
}

size_t ferrule_fixed_allocator_in_use(const ferrule_allocator* allocator) {
  return allocator->context != nullptr ? static_cast<const FixedPool*>(allocator->context)->in_use : 0;
}

size_t ferrule_fixed_allocator_peak(const ferrule_allocator* allocator) {
  return allocator->context != nullptr ? static_cast<const FixedPool*>(allocator->context)->peak : 0;
}
