// How buffers get their offsets. The file holds only their order and lifetimes, so that sizes may vary.
#pragma once

#include <cstdint>
#include <span>

#include "format/program_generated.h"

namespace ferrule {

/// The bound on a size that depends on data is a worst case, such as a mask for every box of every class.
/// From this many bytes no room is reserved, and the arena grows to what the calls really need.
inline constexpr int64_t kMostBytesForData = int64_t{1} << 30;

inline bool is_in_arena(fb::BufferKind kind) {
  return kind != fb::BufferKind::Weight && kind != fb::BufferKind::State && kind != fb::BufferKind::NextState;
}

/// Places buffers one at a time, each just above the earlier ones whose lifetimes meet its own.
class Skyline {
 public:
  /// One height for each time of the method: its steps and two more.
  explicit Skyline(std::span<int64_t> heights);

  /// Returns the offset.
  int64_t place(const fb::Buffer& buffer, int64_t bytes);
  int64_t top() const { return top_; }

 private:
  std::span<int64_t> heights_;
  int64_t top_ = 0;
};

}  // namespace ferrule
