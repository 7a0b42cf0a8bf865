#include "backends/vulkan/run/device_state.h"

#include <numeric>
#include <utility>

#include "backends/vulkan/run/elements.h"
#include "base/limits.h"
#include "base/strided_copy.h"

namespace ferrule::vulkan {
namespace {

/// In bytes, for a dense tensor whose axes lie in `order`.
std::vector<int64_t> strides_in(const std::vector<size_t>& order, const std::vector<int64_t>& shape,
                                int64_t width) {
  std::vector<int64_t> strides(shape.size());
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis)
    strides[*axis] = std::exchange(width, saturating_mul(width, shape[*axis]));
  return strides;
}

std::vector<size_t> row_major_order(size_t rank) {
  std::vector<size_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace

int64_t DeviceState::Slot::device_bytes() const { return count * width_on_device(width()); }

bool DeviceState::init(const Subgraph& subgraph, Planner& planner, Status& status) {
  int64_t bytes = 0;
  for (const fb::State* state : *subgraph.method().states()) {
    Slot& slot = slots_.emplace_back(Slot{DType{state->current()->dtype()}});
    if (!planner.measure(*state->current(), slot.shape, status) ||
        !planner.resolve(state->initial(), slot.initial, status))
      return false;
    if (slot.initial.is_half_panels) return damaged(status, "a state's first value is in panels");
    slot.order = row_major_order(slot.shape.size());
    if (state->order() != nullptr) slot.order.assign(state->order()->begin(), state->order()->end());
    for (const int64_t extent : slot.shape) slot.count = saturating_mul(slot.count, extent);
    slot.offset = bytes;
    bytes = saturating_add(bytes, round_up(slot.device_bytes(), kAlignment));
  }
  if (slots_.empty()) return true;
  buffer_ = Buffer::create(device_, Buffer::Use::kDevice, bytes, status);
  return buffer_ != nullptr && reset(status);
}

std::shared_ptr<Buffer> DeviceState::staging_for(size_t slot, Status& status) const {
  if (slot < slots_.size())
    return Buffer::create(device_, Buffer::Use::kStaging, slots_[slot].device_bytes(), status);
  damaged(status, "a subgraph lacks a state");
  return nullptr;
}

bool DeviceState::transfer(size_t slot, const std::shared_ptr<Buffer>& staging, bool to_device,
                           Status& status) {
  const Commands::Pointer commands = Commands::begin(device_, 0, status);
  if (commands == nullptr) return false;
  commands->keep(buffer_);
  commands->keep(staging);
  const Place host{staging.get()};
  commands->copy(to_device ? host : place(slot), to_device ? place(slot) : host, slots_[slot].device_bytes());
  return commands->end(status) && commands->run(timeout_ms_, status);
}

bool DeviceState::get(size_t slot, ferrule_tensor& value, Status& status) {
  const std::shared_ptr<Buffer> staging = staging_for(slot, status);
  if (staging == nullptr || !transfer(slot, staging, false, status)) return false;
  const Slot& held = slots_[slot];
  last_read_.resize(static_cast<size_t>(held.count * held.width()) + 1);
  const std::vector<int64_t> strides = strides_in(held.order, held.shape, width_on_device(held.width()));
  if (held.count > 0)
    copy_to_row_major(staging->data(), held.shape, strides.data(), size_of(held.dtype), last_read_.data());
  value = {last_read_.data(), static_cast<ferrule_dtype>(held.dtype), held.shape.size(), held.shape.data(),
           nullptr};
  return true;
}

bool DeviceState::set(size_t slot, const ferrule_tensor& value, Status& status) {
  const std::shared_ptr<Buffer> staging = staging_for(slot, status);
  if (staging == nullptr) return false;
  const Slot& held = slots_[slot];
  if (value.dtype != static_cast<ferrule_dtype>(held.dtype) ||
      !std::ranges::equal(std::span(value.shape, value.rank), held.shape))
    return damaged(status, "a state differs from its subgraph's");
  if (held.count == 0) return true;
  const std::vector<int64_t> dense = strides_in(row_major_order(value.rank), held.shape, held.width());
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  for (const size_t axis : held.order) {
    shape.push_back(held.shape[axis]);
    strides.push_back(value.byte_strides != nullptr ? value.byte_strides[axis] : dense[axis]);
  }
  std::vector<std::byte> ordered(static_cast<size_t>(held.count * held.width()));
  copy_to_row_major(value.data, shape, strides.data(), size_of(held.dtype), ordered.data());
  change_width(ordered.data(), held.width(), staging->data(), width_on_device(held.width()), held.count);
  return transfer(slot, staging, true, status);
}

bool DeviceState::reset(Status& status) {
  static constexpr int64_t kZero = 0;
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    const Slot& held = slots_[slot];
    std::vector<int64_t> strides;
    for (size_t axis = 0; axis < held.shape.size(); ++axis)
      strides.push_back(held.initial.strides[axis] * held.width());
    const void* first = held.initial.present() ? static_cast<const void*>(held.initial.constant) : &kZero;
    if (!set(slot,
             {first, static_cast<ferrule_dtype>(held.dtype), held.shape.size(), held.shape.data(),
              strides.data()},
             status))
      return false;
  }
  return true;
}

}  // namespace ferrule::vulkan
