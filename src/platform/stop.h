#pragma once

#include <atomic>
#include <cstdint>

#include "platform/platform.h"

namespace ferrule {

/// Whether an instance's call is to end early. Only that call's thread may use begin() and end().
class Stop {
 public:
  void listen(int (*should_stop)(void*), void* context) {
    should_stop_ = should_stop;
    context_ = context;
  }

  void begin() {
    if (should_stop_ != nullptr) caller_ = platform::this_thread();
    phase_.store(kRunning, std::memory_order_relaxed);
  }
  void end() { phase_.store(kIdle, std::memory_order_relaxed); }

  /// False if no call is running.
  bool request() {
    uint32_t phase = kRunning;
    return phase_.compare_exchange_strong(phase, kRequested, std::memory_order_relaxed) ||
           phase == kRequested;
  }
  bool is_requested() const { return phase_.load(std::memory_order_relaxed) == kRequested; }

  /// The same, after the call's own thread has asked the listener.
  bool poll() {
    if (should_stop_ != nullptr && phase_.load(std::memory_order_relaxed) == kRunning &&
        platform::this_thread() == caller_ && should_stop_(context_) != 0)
      request();
    return is_requested();
  }

 private:
  enum Phase : uint32_t { kIdle, kRunning, kRequested };

  std::atomic<uint32_t> phase_{kIdle};
  int (*should_stop_)(void*) = nullptr;
  void* context_ = nullptr;
  uintptr_t caller_ = 0;
};

/// Always false.
inline bool fail_as_cancelled(Status& status) {
  return status.fail(FERRULE_CANCELLED, "the call was cancelled");
}

}  // namespace ferrule
