#include "platform/thread_pool.h"

#include <algorithm>

#include "platform/float_mode.h"

namespace ferrule {
namespace {

/// Long enough to bridge a serial step or the gap between two calls, short enough not to hold an idle core.
constexpr uint64_t kSpinNs = 300'000;
constexpr int kSpinsPerClockRead = 256;

void relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

ThreadPool::~ThreadPool() {
  stopping_ = true;
  job_ += 2;
  platform::wake_all(job_);
  for (Lane& lane : lanes_) lane.thread.join();
}

bool ThreadPool::start(size_t threads, Status& status) {
  if (threads < 1 || threads > kMaxThreads) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "the number of threads must be 1 to ", kMaxThreads, ", not ",
                       threads);
  }
  if (!lanes_.allocate(allocator_, threads, status)) return false;
  const auto enter = [](void* argument) {
    auto* lane = static_cast<Lane*>(argument);
    lane->pool->serve(static_cast<size_t>(lane - lane->pool->lanes_.data()));
  };
  // More would only take turns, and spin away a container's quota. The others do their shares.
  const size_t workers = threads > 1 ? std::min(threads, platform::usable_cores()) : 1;
  for (size_t thread = 1; thread < workers; ++thread) {
    lanes_[thread].pool = this;
    if (!lanes_[thread].thread.start(enter, &lanes_[thread], status)) return false;
  }
  return true;
}

void ThreadPool::run(int64_t count, Task task, const void* context) {
  if (threads() == 1 || in_use_.exchange(true, std::memory_order_acquire)) {
    for (int64_t i = 0; i < count; ++i) task(context, i, 0);
    return;
  }
  task_ = task;
  context_ = context;
  float_mode_ = platform::FloatMode::current();
  const auto total = static_cast<uint64_t>(count);
  for (size_t thread = 0; thread < threads(); ++thread) {
    lanes_[thread].next.store(static_cast<size_t>(total * thread / threads()), std::memory_order_relaxed);
    lanes_[thread].end = static_cast<size_t>(total * (thread + 1) / threads());
  }
  ++job_;
  if (sleepers_ > 0) platform::wake_all(job_);
  work(0);
  ++job_;
  for (int spins = 1; joined_ > 0; ++spins) {
    relax();
    // A worker that lost its core mid-task may need this one.
    if (spins == 16 * kSpinsPerClockRead) platform::yield(), spins = 0;
  }
  in_use_.store(false, std::memory_order_release);
}

void ThreadPool::serve(size_t thread) {
  uint32_t job = 0;
  while (!stopping_) {
    job = await_job(job);
    if (job % 2 == 0) continue;
    ++joined_;
    if (job_ == job) {
      const platform::FloatMode mode(float_mode_);
      work(thread);
    }
    --joined_;
  }
}

uint32_t ThreadPool::await_job(uint32_t last_job) {
  const uint64_t deadline = platform::now_ns() + kSpinNs;
  do {
    for (int spin = 0; spin < kSpinsPerClockRead; ++spin) {
      if (const uint32_t job = job_.load(std::memory_order_acquire); job != last_job) return job;
      relax();
    }
  } while (platform::now_ns() < deadline);
  ++sleepers_;
  platform::wait_while(job_, last_job);
  --sleepers_;
  return job_;
}

void ThreadPool::work(size_t thread) {
  for (size_t offset = 0; offset < threads(); ++offset) {
    Lane& lane = lanes_[(thread + offset) % threads()];
    while (lane.next.load(std::memory_order_relaxed) < lane.end) {
      const size_t task = lane.next.fetch_add(1, std::memory_order_relaxed);
      if (task < lane.end) task_(context_, static_cast<int64_t>(task), thread);
    }
  }
}

}  // namespace ferrule
