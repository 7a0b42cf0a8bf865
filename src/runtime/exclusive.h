#pragma once

#include <atomic>

#include "base/status.h"

namespace ferrule {

/// Holds an object for one thread, without ever waiting: a second thread gets an error.
class Exclusive {
 public:
  Exclusive() = default;
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() {
    if (held_ != nullptr) held_->store(false, std::memory_order_release);
  }

  [[nodiscard]] bool take(std::atomic<bool>& in_use, const char* what, Status& status) {
    if (in_use.exchange(true, std::memory_order_acquire)) {
      return status.fail(FERRULE_BUSY, "the ", what,
                         " is in use by another thread: give each thread its own");
    }
    held_ = &in_use;
    return true;
  }

 private:
  std::atomic<bool>* held_ = nullptr;
};

}  // namespace ferrule
