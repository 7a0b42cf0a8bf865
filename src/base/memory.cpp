#include "base/memory.h"

#include <algorithm>
#include <cstring>

#include "base/meter.h"

namespace ferrule {

bool fail_to_allocate([[maybe_unused]] const Allocator& allocator, uint64_t bytes, Status& status) {
  status.fail(FERRULE_OUT_OF_MEMORY, "out of memory: cannot allocate ", bytes, " bytes");
#ifndef FERRULE_BARE_METAL
  Meter::explain(allocator, bytes, status);
#endif
  return false;
}

bool Bytes::allocate(const Allocator& allocator, uint64_t size, Status& status) {
  Bytes fresh;
  fresh.allocator_ = allocator;
  fresh.size_ = static_cast<size_t>(size);
  if (size <= std::min<uint64_t>(kMaxElements, SIZE_MAX / 2)) {
    fresh.data_ = static_cast<std::byte*>(
        allocator.allocate(allocator.context, size > 0 ? fresh.size_ : 1, kAlignment));
  }
  if (fresh.data_ == nullptr) return fail_to_allocate(allocator, size, status);
  swap(fresh);
  return true;
}

bool ArrayStorage::allocate_zeros(const Allocator& allocator, size_t count, Status& status,
                                  size_t element_bytes) {
  if (!bytes_.allocate(allocator, uint64_t{count} * element_bytes, status)) return false;
  std::memset(bytes_.data(), 0, bytes_.size());
  size_ = count;
  return true;
}

void* allocate_object(const Allocator& allocator, size_t bytes, Status& status) {
  void* memory = allocator.allocate(allocator.context, bytes, kAlignment);
  if (memory == nullptr) fail_to_allocate(allocator, bytes, status);
  return memory;
}

}  // namespace ferrule
