#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/memory.h"
#include "format/file.h"

namespace ferrule {

/// One value that lasts from call to call. Methods that share it may each keep it in another order, and
/// update it in another way: see StateUpdate in format/program.fbs.
class StateSlot {
 public:
  /// The axes from the outermost in memory to the innermost. Null is row-major.
  using Order = const flatbuffers::Vector<uint8_t>*;

  /// What a call needs, or the most that any call does.
  struct Room {
    int64_t current = 0;
    int64_t spare = 0;
  };

  /// `port` is that of the first method that has it.
  void init(const fb::Port& port, const Allocator& allocator);

  const fb::Port& port() const { return *port_; }
  std::span<const int64_t> shape() const { return {shape_, port_->shape()->size()}; }
  int64_t bytes() const { return bytes_; }

  /// Until a call or a caller gives it a value, it takes its initial one, in the shape that the next call
  /// needs.
  bool is_reset() const { return is_reset_; }
  void reset() { is_reset_ = true; }

  /// The value is kept.
  [[nodiscard]] bool reserve(Room room, Status& status);
  /// The room for a value that slides forward as it is appended to, if a call works on `window` bytes.
  static int64_t sliding_bytes(int64_t window);
  /// For methods that swap the two buffers and others that do not.
  [[nodiscard]] bool equalise(Status& status);
  void touch();

  /// Stays reset. Null data stands for zeros.
  [[nodiscard]] bool fill(const ferrule_tensor& initial, int64_t bytes, Order order, Status& status);
  /// `value` may be a view of this slot.
  [[nodiscard]] bool set(const ferrule_tensor& value, int64_t bytes, Order order, Status& status);
  /// Where it is, with `strides` as room for its strides.
  ferrule_tensor view(int64_t* strides) const;
  /// Row-major, which may take a copy.
  [[nodiscard]] bool get(ferrule_tensor& value, Status& status);

  /// Each of these comes before a call, and says where the next value goes. The current one is at current().
  [[nodiscard]] std::byte* begin_swap(int64_t next_bytes, Status& status);
  [[nodiscard]] std::byte* begin_append(int64_t window, bool slides, Order order, Status& status);
  [[nodiscard]] std::byte* begin_patch(Status& status);
  std::byte* current() const { return current_.data() + origin_; }

  /// And each of these after one that succeeded.
  void end_swap(const int64_t* shape, int64_t bytes);
  void end_append(int64_t window, int64_t dropped, const int64_t* shape, int64_t bytes);
  void end_patch();

 private:
  bool grow(Bytes& buffer, int64_t bytes, int64_t kept, Status& status);
  bool is_in(Order order) const;
  /// Moves the value to the start of its buffer, in `order`.
  bool arrange(Order order, Status& status);
  void copy_in_order(const ferrule_tensor& value, Order order, std::byte* to) const;
  void take_shape(const int64_t* shape, int64_t bytes);
  int64_t lap() const;

  const fb::Port* port_ = nullptr;
  Allocator allocator_{};
  Bytes current_;
  Bytes spare_;
  int64_t shape_[kMaxRank] = {};
  int64_t bytes_ = 0;
  Order order_ = nullptr;
  /// Where the value begins in `current_`. What is written past lap() is also written one lap earlier, so the
  /// origin can go back a lap at no cost, and no call has to move the whole value.
  int64_t origin_ = 0;
  bool is_reset_ = true;
  bool is_spare_a_copy_ = false;
};

}  // namespace ferrule
