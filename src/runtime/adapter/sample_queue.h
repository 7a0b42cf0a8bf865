#pragma once

#include <algorithm>
#include <cstddef>

#include "base/memory.h"

namespace ferrule {

/// First in, first out, for several channels in step. Callers keep within size() and room().
class SampleQueue {
 public:
  [[nodiscard]] bool allocate(const Allocator& allocator, size_t channels, size_t capacity, Status& status) {
    channels_ = channels;
    capacity_ = capacity;
    return samples_.allocate(allocator, channels * capacity, status);
  }

  size_t size() const { return size_; }
  size_t room() const { return capacity_ - size_; }
  void clear() { size_ = 0; }

  /// `sample(channel, i)` gives each.
  template <class Sample>
  void push(size_t count, Sample sample) {
    for (size_t channel = 0; channel < channels_; ++channel) {
      float* ring = &samples_[channel * capacity_];
      const size_t back = (front_ + size_) % capacity_;
      const size_t unwrapped = std::min(count, capacity_ - back);
      for (size_t i = 0; i < unwrapped; ++i) ring[back + i] = sample(channel, i);
      for (size_t i = unwrapped; i < count; ++i) ring[i - unwrapped] = sample(channel, i);
    }
    size_ += count;
  }

  void push_silence(size_t count) {
    push(count, [](size_t, size_t) { return 0.0F; });
  }

  /// Writes to each channel of `to`, from `offset` on.
  void pop(size_t count, float* const* to, size_t offset) {
    const size_t unwrapped = std::min(count, capacity_ - front_);
    for (size_t channel = 0; channel < channels_; ++channel) {
      const float* ring = &samples_[channel * capacity_];
      std::copy_n(ring, count - unwrapped, std::copy_n(ring + front_, unwrapped, to[channel] + offset));
    }
    front_ = (front_ + count) % capacity_;
    size_ -= count;
  }

 private:
  Array<float> samples_;
  size_t channels_ = 0;
  size_t capacity_ = 0;
  size_t front_ = 0;
  size_t size_ = 0;
};

}  // namespace ferrule
