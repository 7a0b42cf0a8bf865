#include "backends/xnnpack/run/library.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "backends/xnnpack/blob.h"

namespace ferrule::xnnpack {
namespace {

static_assert(kMaxAxes <= XNN_MAX_TENSOR_DIMS && kSlackBytes >= XNN_EXTRA_BYTES);

/// Before each block, since the library frees one without its size, and perhaps on another thread.
struct alignas(kAlignment) BlockHeader {
  Allocator allocator;
  size_t bytes;
};

/// For whatever else in the process uses the library.
constexpr Allocator kHeap{[](void* /*context*/, size_t bytes, size_t /*alignment*/) {
                            return operator new (bytes, std::align_val_t{kAlignment}, std::nothrow);
                          },
                          [](void* /*context*/, void* memory, size_t /*bytes*/) {
                            operator delete (memory, std::align_val_t{kAlignment});
                          },
                          nullptr};

thread_local const Allocator* current_allocator = &kHeap;
thread_local bool has_borrowed = false;

void* allocate_block(const Allocator& allocator, size_t bytes) {
  if (bytes > SIZE_MAX - sizeof(BlockHeader)) return nullptr;
  void* memory = allocator.allocate(allocator.context, sizeof(BlockHeader) + bytes, kAlignment);
  return memory != nullptr ? new (memory) BlockHeader{allocator, bytes} + 1 : nullptr;
}

/// For the library's own records, which are small. Its memory planner uses them without a check for null.
void* allocate_or_borrow(void* /*context*/, size_t bytes) {
  if (void* block = allocate_block(*current_allocator, bytes)) return block;
  has_borrowed = true;
  return allocate_block(kHeap, bytes);
}

void release_block(void* /*context*/, void* block) {
  if (block == nullptr) return;
  BlockHeader* header = static_cast<BlockHeader*>(block) - 1;
  header->allocator.release(header->allocator.context, header, sizeof(BlockHeader) + header->bytes);
}

void* resize_block(void* context, void* block, size_t bytes) {
  void* resized = allocate_block(*current_allocator, bytes);
  if (resized == nullptr || block == nullptr) return resized;
  std::memcpy(resized, block, std::min(bytes, (static_cast<BlockHeader*>(block) - 1)->bytes));
  release_block(context, block);
  return resized;
}

constexpr xnn_allocator kLibraryAllocator{
    .allocate = allocate_or_borrow,
    .reallocate = resize_block,
    .deallocate = release_block,
    .aligned_allocate =
        [](void* /*context*/, size_t alignment, size_t bytes) {
          return alignment <= kAlignment ? allocate_block(*current_allocator, bytes) : nullptr;
        },
    .aligned_deallocate = release_block};

std::mutex threads_lock;
Threads* all_threads = nullptr;

}  // namespace

bool start_library(Status& status) {
  static const xnn_status result = xnn_initialize(&kLibraryAllocator);
  return succeeded(result, "start", status);
}

bool succeeded(xnn_status result, const char* what, Status& status) {
  if (result == xnn_status_success) return true;
  if (result == xnn_status_out_of_memory)
    return status.fail(FERRULE_OUT_OF_MEMORY, "XNNPACK could not ", what, ": out of memory");
  if (result == xnn_status_unsupported_hardware)
    return status.fail(FERRULE_UNSUPPORTED, "XNNPACK could not ", what,
                       ": it does not support this processor");
  return status.fail(FERRULE_BACKEND_FAULT, "XNNPACK could not ", what, ": its status is ",
                     static_cast<int>(result));
}

AllocatorScope::AllocatorScope(const Allocator& allocator) {
  current_allocator = &allocator;
  has_borrowed = false;
}

AllocatorScope::~AllocatorScope() { current_allocator = &kHeap; }

bool AllocatorScope::has_sufficed(Status& status) const {
  return !has_borrowed || succeeded(xnn_status_out_of_memory, "make a runtime", status);
}

bool Threads::start(const ferrule_instance_options& options, Status& status) {
  const size_t threads = options.threads > 1 ? std::min(options.threads, ferrule_usable_cores()) : 1;
  if (threads == 1) return true;
  const std::lock_guard lock(threads_lock);
  beside_ = options.pool;
  for (const Threads* other = all_threads; other != nullptr && pool_ == nullptr; other = other->next_) {
    if (beside_ != nullptr && other->beside_ == beside_) pool_ = other->pool_;
  }
  if (pool_ == nullptr) pool_ = pthreadpool_create(threads);
  if (pool_ == nullptr)
    return status.fail(FERRULE_OUT_OF_MEMORY, "XNNPACK could not start ", threads, " threads");
  next_ = std::exchange(all_threads, this);
  return true;
}

Threads::~Threads() {
  if (pool_ == nullptr) return;
  const std::lock_guard lock(threads_lock);
  Threads** link = &all_threads;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
  for (const Threads* other = all_threads; other != nullptr; other = other->next_) {
    if (other->pool_ == pool_) return;
  }
  pthreadpool_destroy(pool_);
}

}  // namespace ferrule::xnnpack
