// All that the runtime asks of an operating system. bare_metal.cpp gives it, and so do the posix files.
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
/// That quota in whole cores, as the files under `root` state it, or the largest int64.
int64_t cpu_quota(const char* root);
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

  std::span<const std::byte> bytes() const { return bytes_; }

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

/// Sleeps while `word` holds `value`, and may return early.
void wait_while(std::atomic<uint32_t>& word, uint32_t value);
void wake_all(std::atomic<uint32_t>& word);
/// Lets another thread have this core.
void yield();

}  // namespace ferrule::platform
