// All that the runtime asks of an operating system. Each folder beside this file gives all of it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/memory.h"
#include "base/status.h"

namespace ferrule::platform {

#ifdef FERRULE_BARE_METAL
inline constexpr bool kIsBareMetal = true;
#else
inline constexpr bool kIsBareMetal = false;
#endif

/// On bare metal there is none, and its functions are null.
const Allocator& default_allocator();

/// Null if it is not set.
const char* environment_variable(const char* name);

/// From a clock that never goes back.
uint64_t now_ns();

/// How many threads can run at once, under this one's affinity and its container's quota. At least 1.
size_t usable_cores();
/// The machine's, or its container's share of it.
uint64_t memory_bytes();
/// One core's data cache of level 1 or 2, or 0 if the system does not say.
int64_t cache_bytes(int level);
bool has_neon_dot_products();

size_t page_bytes();
/// Keeps pages in memory. False if the system refuses.
[[nodiscard]] bool lock_pages(std::span<const std::byte> bytes);
void unlock_pages(std::span<const std::byte> bytes);
/// Calls `visit` on each part of the library or program that holds this code, where the system can tell.
void visit_own_image(void (*visit)(void* context, std::span<const std::byte> part), void* context);

/// Part of a file, mapped for reading.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  /// A failure's message does not name the file.
  [[nodiscard]] bool open(const char* path, Status& status);
  /// `size` 0 maps to the end.
  [[nodiscard]] bool open(int descriptor, uint64_t offset, uint64_t size, Status& status);
  /// Checks that part against a file's size, and fills in a `size` of 0.
  [[nodiscard]] static bool fit(uint64_t file_size, uint64_t offset, uint64_t& size, Status& status) {
    if (offset > file_size || size > file_size - offset) {
      return status.fail(FERRULE_INVALID_FILE, "the file has ", file_size, " bytes, too few for ", size,
                         " bytes at offset ", offset);
    }
    if (size == 0) size = file_size - offset;
    return true;
  }

  std::span<const std::byte> bytes() const { return bytes_; }
  /// Gives up the pages that have been read. They come back when they are read again.
  void drop_pages() const;

 private:
  std::span<std::byte> pages_;
  std::span<const std::byte> bytes_;
};

class Thread {
 public:
  /// The object must not move until join().
  [[nodiscard]] bool start(void (*body)(void*), void* argument, Status& status);
  /// Does nothing if the thread never started.
  void join();

 private:
  void (*body_)(void*) = nullptr;
  void* argument_ = nullptr;
  alignas(8) std::byte handle_[16] = {};
};

/// Differs among the threads that are alive. It makes no system call.
uintptr_t this_thread();

/// Sleeps while `word` holds `value`, and may return early.
void wait_while(std::atomic<uint32_t>& word, uint32_t value);
void wake_all(std::atomic<uint32_t>& word);
/// Lets another thread have this core.
void yield();

}  // namespace ferrule::platform
