#include "base/memory.h"

#include <algorithm>

namespace ferrule {

bool Bytes::allocate(const Allocator& allocator, uint64_t size, Status& status) {
  Bytes fresh;
  fresh.allocator_ = allocator;
  fresh.size_ = static_cast<size_t>(size);
  if (size <= std::min<uint64_t>(kMaxElements, SIZE_MAX / 2)) {
    fresh.data_ = static_cast<std::byte*>(
        allocator.allocate(allocator.context, size > 0 ? fresh.size_ : 1, kAlignment));
  }
  if (fresh.data_ == nullptr)
    return status.fail(FERRULE_OUT_OF_MEMORY, "out of memory: cannot allocate ", size, " bytes");
  swap(fresh);
  return true;
}

}  // namespace ferrule
