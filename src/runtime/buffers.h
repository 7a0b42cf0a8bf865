#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/run/kernel.h"
#include "runtime/arena.h"
#include "runtime/size_table.h"

namespace ferrule {

/// Where each buffer of a method is: in the arena, among the weights, or in memory from outside.
class Buffers {
 public:
  [[nodiscard]] bool init(const File& file, const fb::Method& method, SizeTable& sizes, ferrule_arena& arena,
                          Status& status);

  /// Asks for room, which grow() then provides. A size that is past all limits makes grow() fail.
  void want(int buffer, int64_t bytes);
  void want_scratch(int64_t bytes) { want(scratch_buffer(), bytes); }
  /// Makes the room that was asked for, and keeps what is alive at `time`; kNothingAlive keeps nothing, but
  /// leaves the old block readable until release_old_block(). On failure all is as it was.
  [[nodiscard]] bool grow(int time, Status& status);
  static constexpr int kNothingAlive = -1;
  void release_old_block() { old_block_ = Bytes(); }
  /// Forgets what was asked for.
  void cancel_growth();

  /// Follows a shared arena that another instance has moved.
  void follow_arena();
  /// Changes whenever the buffers in the arena move.
  uint64_t generation() const { return generation_; }

  /// Puts a buffer in memory from outside, which has room for its present size; null puts it back in the
  /// arena.
  void redirect(int buffer, const void* memory) {
    entry(buffer).outside = static_cast<std::byte*>(const_cast<void*>(memory));
  }
  std::byte* address(int buffer) const {
    const Entry& found = entry(buffer);
    return found.outside != nullptr ? found.outside : base_ + found.offset;
  }
  std::byte* scratch() const { return address(scratch_buffer()); }
  int64_t arena_bytes() const { return total_; }
  /// Whether the arena, or the block that it has just left, holds this byte.
  bool holds(const void* pointer) const;

  /// A tensor under the present sizes, checked against its buffer, for which it asks room.
  [[nodiscard]] bool resolve(int tensor, cpu::Operand& operand, int64_t& byte_offset, Status& status);

 private:
  struct Entry {
    std::byte* outside;
    int64_t offset;
    int64_t capacity;
    int64_t wanted;
    int64_t next_offset;
  };

  Entry& entry(int buffer) const { return entries_[static_cast<size_t>(buffer)]; }
  /// The kernels' scratch is an entry after the method's own.
  int scratch_buffer() const { return static_cast<int>(entries_.size()) - 1; }
  int64_t place_wanted();

  const File* file_ = nullptr;
  const fb::Method* method_ = nullptr;
  SizeTable* sizes_ = nullptr;
  ferrule_arena* arena_ = nullptr;
  Array<Entry> entries_;
  Array<int64_t> heights_;
  Bytes old_block_;
  std::byte* base_ = nullptr;
  int64_t total_ = 0;
  uint64_t generation_ = 1;
  bool must_grow_ = true;
};

}  // namespace ferrule
