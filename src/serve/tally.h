// Counts of a model's requests, by how they ended and how long they took.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>

namespace ferrule::serve {

class Tally {
 public:
  static constexpr std::array kBucketSeconds = {1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025,
                                                0.05, 0.1,    0.25, 0.5,  1.0,    2.5,  5.0,  10.0};

  struct Total {
    uint64_t count = 0;
    uint64_t ns = 0;
  };

  struct Counts {
    std::map<int, Total> by_status = {{200, {}}};
    /// Of those that succeeded. Not cumulative; the last is for all beyond kBucketSeconds.
    std::array<uint64_t, kBucketSeconds.size() + 1> buckets{};
    std::chrono::system_clock::time_point last_request;
  };

  void add(int status, std::chrono::nanoseconds time) {
    const auto* bucket =
        std::ranges::lower_bound(kBucketSeconds, std::chrono::duration<double>(time).count());
    const std::lock_guard lock(mutex_);
    Total& total = counts_.by_status[status];
    ++total.count;
    total.ns += static_cast<uint64_t>(time.count());
    if (status == 200) ++counts_.buckets[static_cast<size_t>(bucket - kBucketSeconds.begin())];
    counts_.last_request = std::chrono::system_clock::now();
  }

  Counts counts() const {
    const std::lock_guard lock(mutex_);
    return counts_;
  }

 private:
  mutable std::mutex mutex_;
  Counts counts_;
};

}  // namespace ferrule::serve
