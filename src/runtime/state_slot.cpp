#include "runtime/state_slot.h"

#include <algorithm>
#include <cstring>

#include "base/checked.h"
#include "base/strided_copy.h"
#include "runtime/paging.h"

namespace ferrule {
namespace {

constexpr auto kLapUnit = static_cast<int64_t>(kAlignment);

size_t axis_at(StateSlot::Order order, size_t depth) {
  return order != nullptr ? order->Get(static_cast<uint32_t>(depth)) : depth;
}

void fill_strides(std::span<const int64_t> shape, StateSlot::Order order, size_t element, int64_t* strides) {
  auto stride = static_cast<int64_t>(element);
  for (size_t depth = shape.size(); depth-- > 0;) {
    strides[axis_at(order, depth)] = stride;
    stride = saturating_mul(stride, shape[axis_at(order, depth)]);
  }
}

}  // namespace

void StateSlot::init(const fb::Port& port, const Allocator& allocator) {
  port_ = &port;
  allocator_ = allocator;
}

int64_t StateSlot::sliding_bytes(int64_t window) {
  return 2 * round_up(std::clamp<int64_t>(window, 1, kMaxElements), kLapUnit);
}

int64_t StateSlot::lap() const { return static_cast<int64_t>(current_.size()) / 2 / kLapUnit * kLapUnit; }

bool StateSlot::grow(Bytes& buffer, int64_t bytes, int64_t kept, Status& status) {
  if (buffer.data() != nullptr && static_cast<uint64_t>(bytes) <= buffer.size()) return true;
  Bytes larger;
  // A cache that creeps up must not move on every call.
  const uint64_t size = std::max<uint64_t>(static_cast<uint64_t>(bytes), buffer.size() + buffer.size() / 2);
  if (!larger.allocate(allocator_, size, status)) return false;
  if (&buffer == &current_) {
    std::copy_n(current(), kept, larger.data());
    origin_ = 0;
  }
  buffer = std::move(larger);
  is_spare_a_copy_ = false;
  return true;
}

bool StateSlot::reserve(Room room, Status& status) {
  return grow(current_, room.current, bytes_, status) && grow(spare_, room.spare, 0, status);
}

bool StateSlot::equalise(Status& status) {
  const auto larger = static_cast<int64_t>(std::max(current_.size(), spare_.size()));
  return reserve({larger, larger}, status);
}

void StateSlot::touch() {
  touch_for_writing(current_);
  touch_for_writing(spare_);
}

void StateSlot::take_shape(const int64_t* shape, int64_t bytes) {
  std::memmove(shape_, shape, port_->shape()->size() * sizeof(*shape));
  bytes_ = bytes;
  is_reset_ = false;
  is_spare_a_copy_ = false;
}

void StateSlot::copy_in_order(const ferrule_tensor& value, Order order, std::byte* to) const {
  const size_t element = size_of(DType{port_->dtype()});
  int64_t dense[kMaxRank];
  fill_strides({value.shape, value.rank}, nullptr, element, dense);
  int64_t shape[kMaxRank];
  int64_t strides[kMaxRank];
  for (size_t depth = 0; depth < value.rank; ++depth) {
    shape[depth] = value.shape[axis_at(order, depth)];
    strides[depth] = (value.byte_strides != nullptr ? value.byte_strides : dense)[axis_at(order, depth)];
  }
  copy_to_row_major(value.data, {shape, value.rank}, strides, element, to);
}

bool StateSlot::fill(const ferrule_tensor& initial, int64_t bytes, Order order, Status& status) {
  if (!grow(current_, bytes, 0, status)) return false;
  origin_ = 0;
  order_ = order;
  if (initial.data != nullptr) {
    copy_in_order(initial, order, current());
  } else {
    std::memset(current(), 0, static_cast<size_t>(bytes));
  }
  take_shape(initial.shape, bytes);
  is_reset_ = true;
  return true;
}

bool StateSlot::set(const ferrule_tensor& value, int64_t bytes, Order order, Status& status) {
  ferrule_tensor source = value;
  if (reinterpret_cast<uintptr_t>(value.data) - reinterpret_cast<uintptr_t>(current_.data()) <
      current_.size()) {
    if (!grow(spare_, bytes, 0, status)) return false;
    copy_in_order(value, nullptr, spare_.data());
    source.data = spare_.data();
    source.byte_strides = nullptr;
    is_spare_a_copy_ = false;
  }
  if (!fill(source, bytes, order, status)) return false;
  is_reset_ = false;
  return true;
}

ferrule_tensor StateSlot::view(int64_t* strides) const {
  fill_strides(shape(), order_, size_of(DType{port_->dtype()}), strides);
  return {current(), static_cast<ferrule_dtype>(port_->dtype()), shape().size(), shape_, strides};
}

bool StateSlot::get(ferrule_tensor& value, Status& status) {
  int64_t strides[kMaxRank];
  value = view(strides);
  if (!is_row_major(shape(), strides, size_of(DType{port_->dtype()}))) {
    if (!grow(spare_, bytes_, 0, status)) return false;
    copy_in_order(value, nullptr, spare_.data());
    value.data = spare_.data();
    is_spare_a_copy_ = false;
  }
  value.byte_strides = nullptr;
  return true;
}

bool StateSlot::is_in(Order order) const {
  for (size_t depth = 0; order != order_ && depth < shape().size(); ++depth) {
    if (axis_at(order, depth) != axis_at(order_, depth)) return false;
  }
  return true;
}

bool StateSlot::arrange(Order order, Status& status) {
  if (!is_in(order)) {
    if (!grow(spare_, bytes_, 0, status)) return false;
    int64_t strides[kMaxRank];
    copy_in_order(view(strides), order, spare_.data());
    std::copy_n(spare_.data(), bytes_, current_.data());
    is_spare_a_copy_ = false;
  } else if (origin_ != 0) {
    std::memmove(current_.data(), current(), static_cast<size_t>(bytes_));
  }
  order_ = order;
  origin_ = 0;
  return true;
}

std::byte* StateSlot::begin_swap(int64_t next_bytes, Status& status) {
  is_spare_a_copy_ = false;
  return arrange(nullptr, status) && grow(spare_, next_bytes, 0, status) ? spare_.data() : nullptr;
}

void StateSlot::end_swap(const int64_t* shape, int64_t bytes) {
  current_.swap(spare_);
  take_shape(shape, bytes);
}

std::byte* StateSlot::begin_append(int64_t window, bool slides, Order order, Status& status) {
  if ((!is_in(order) || !slides) && !arrange(order, status)) return nullptr;
  return grow(current_, slides ? sliding_bytes(window) : window, bytes_, status) ? current() : nullptr;
}

void StateSlot::end_append(int64_t window, int64_t dropped, const int64_t* shape, int64_t bytes) {
  if (origin_ > 0 || dropped > 0) {
    const int64_t first = std::max(origin_ + bytes_, lap());
    const int64_t end = origin_ + window;
    if (first < end)
      std::copy(current_.data() + first, current_.data() + end, current_.data() + first - lap());
    origin_ += dropped;
    if (origin_ >= lap()) origin_ -= lap();
  }
  take_shape(shape, bytes);
}

std::byte* StateSlot::begin_patch(Status& status) {
  if (!arrange(nullptr, status) || !grow(spare_, bytes_, 0, status)) return nullptr;
  if (!std::exchange(is_spare_a_copy_, false)) std::copy_n(current(), bytes_, spare_.data());
  return spare_.data();
}

void StateSlot::end_patch() {
  is_reset_ = false;
  is_spare_a_copy_ = true;
}

}  // namespace ferrule
