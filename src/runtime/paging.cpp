#include "runtime/paging.h"

#include <atomic>

#include "platform/platform.h"

namespace ferrule {
namespace {

size_t whole_pages(size_t bytes) {
  return (bytes + platform::page_bytes() - 1) / platform::page_bytes() * platform::page_bytes();
}

/// Calls `visit` on one byte of each page.
template <class Byte, class Visit>
void for_each_page(std::span<Byte> bytes, Visit visit) {
  const size_t page = platform::page_bytes();
  for (size_t offset = 0; offset < bytes.size(); offset += page) visit(&bytes[offset]);
  if (!bytes.empty()) visit(&bytes.back());
}

// Between a program's globals the address sanitizer keeps bytes that nothing else may read.
[[gnu::no_sanitize_address]] void read_byte(const volatile std::byte* byte) {
  [[maybe_unused]] const std::byte value = *byte;
}

}  // namespace

void touch_for_reading(std::span<const std::byte> bytes) { for_each_page(bytes, read_byte); }

void touch_for_writing(const Bytes& bytes) {
  for_each_page(std::span(bytes.data(), bytes.size()), [](volatile std::byte* byte) {
    const std::byte value = *byte;
    *byte = value;
  });
}

void touch_code() {
  static constinit std::atomic<bool> is_touched{false};
  if (is_touched.load(std::memory_order_acquire)) return;
  platform::visit_own_image([](void*, std::span<const std::byte> part) { touch_for_reading(part); }, nullptr);
  is_touched.store(true, std::memory_order_release);
}

bool lock_code() {
  bool is_locked = true;
  const auto lock = [](void* result, std::span<const std::byte> part) {
    if (!platform::lock_pages(part)) *static_cast<bool*>(result) = false;
  };
  platform::visit_own_image(lock, &is_locked);
  return is_locked;
}

Allocator locking_allocator(const Allocator& inner) {
  const auto allocate = [](void* context, size_t bytes, size_t /*alignment*/) -> void* {
    const Allocator& source = *static_cast<const Allocator*>(context);
    void* memory = source.allocate(source.context, whole_pages(bytes), platform::page_bytes());
    if (memory == nullptr || platform::lock_pages({static_cast<std::byte*>(memory), whole_pages(bytes)}))
      return memory;
    source.release(source.context, memory, whole_pages(bytes));
    return nullptr;
  };
  const auto release = [](void* context, void* memory, size_t bytes) {
    const Allocator& source = *static_cast<const Allocator*>(context);
    platform::unlock_pages({static_cast<std::byte*>(memory), whole_pages(bytes)});
    source.release(source.context, memory, whole_pages(bytes));
  };
  return {allocate, release, const_cast<Allocator*>(&inner)};
}

}  // namespace ferrule
