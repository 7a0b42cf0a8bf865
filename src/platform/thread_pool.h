#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/memory.h"
#include "platform/platform.h"

namespace ferrule {

/// Workers that spin briefly between jobs and then sleep. The caller's thread takes part as thread 0.
class ThreadPool {
 public:
  explicit ThreadPool(const Allocator& allocator) : allocator_(allocator) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] bool start(size_t threads, Status& status);

  size_t threads() const { return lanes_.size(); }
  const Allocator& allocator() const { return allocator_; }

  using Task = void (*)(const void* context, int64_t task, size_t thread);

  /// Runs tasks 0 to count - 1. Each thread starts on its own consecutive share, so it keeps the same rows
  /// from step to step, and then helps the others. If the pool is in use, the caller runs them all.
  void run(int64_t count, Task task, const void* context);

 private:
  struct alignas(kAlignment) Lane {
    std::atomic<size_t> next{0};
    size_t end = 0;
    ThreadPool* pool = nullptr;
    platform::Thread thread;
  };

  void serve(size_t thread);
  uint32_t await_job(uint32_t last_job);
  void work(size_t thread);

  Allocator allocator_;
  Array<Lane> lanes_;
  std::atomic<bool> in_use_{false};
  std::atomic<bool> stopping_{false};
  Task task_ = nullptr;
  const void* context_ = nullptr;
  /// The caller's, so that a result does not depend on which thread took a task.
  uint32_t float_mode_ = 0;
  /// Odd while a job is open. The caller waits only for workers that joined it, never for a sleeper to wake.
  alignas(kAlignment) std::atomic<uint32_t> job_{0};
  alignas(kAlignment) std::atomic<uint32_t> joined_{0};
  std::atomic<uint32_t> sleepers_{0};
};

/// Calls `body(task, thread)` for each task. A null pool runs them here, as thread 0.
template <class Body>
void parallel_for(ThreadPool* pool, int64_t count, const Body& body) {
  if (pool == nullptr || count <= 1) {
    for (int64_t task = 0; task < count; ++task) body(task, size_t{0});
    return;
  }
  pool->run(
      count,
      [](const void* context, int64_t task, size_t thread) {
        (*static_cast<const Body*>(context))(task, thread);
      },
      &body);
}

}  // namespace ferrule
