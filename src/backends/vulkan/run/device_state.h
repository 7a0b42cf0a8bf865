#pragma once

#include <vector>

#include "backends/vulkan/run/commands.h"
#include "backends/vulkan/run/planner.h"

namespace ferrule::vulkan {

/// The current values of an instance's states, which stay on the device.
class DeviceState {
 public:
  DeviceState(std::shared_ptr<Device> device, uint32_t timeout_ms)
      : device_(std::move(device)), timeout_ms_(timeout_ms) {}

  bool init(const Subgraph& subgraph, Planner& planner, Status& status);

  /// Null if there is no state.
  const std::shared_ptr<Buffer>& buffer() const { return buffer_; }
  Place place(size_t slot) const { return {buffer_.get(), slots_[slot].offset}; }

  bool get(size_t slot, ferrule_tensor& value, Status& status);
  bool set(size_t slot, const ferrule_tensor& value, Status& status);
  bool reset(Status& status);

 private:
  struct Slot {
    DType dtype;
    std::vector<int64_t> shape;
    /// The axes from the outermost on the device to the innermost.
    std::vector<size_t> order;
    int64_t count = 1;
    int64_t offset = 0;
    View initial;

    int64_t width() const { return static_cast<int64_t>(size_of(dtype)); }
    int64_t device_bytes() const;
  };

  /// Null on failure.
  std::shared_ptr<Buffer> staging_for(size_t slot, Status& status) const;
  bool transfer(size_t slot, const std::shared_ptr<Buffer>& staging, bool to_device, Status& status);

  std::shared_ptr<Device> device_;
  uint32_t timeout_ms_;
  std::vector<Slot> slots_;
  std::shared_ptr<Buffer> buffer_;
  std::vector<std::byte> last_read_;
};

}  // namespace ferrule::vulkan
