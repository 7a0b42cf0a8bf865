#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/vulkan/run/buffer.h"
#include "format/file.h"

namespace ferrule::vulkan {

/// A subgraph's weights, on one device.
struct DeviceWeights {
  std::vector<std::shared_ptr<Buffer>> blocks;
  /// By buffer of the method.
  std::vector<Place> places;
};

/// A blob that has been verified, and its weights on each device that has needed them.
class Subgraph {
 public:
  bool open(std::span<const std::byte> blob, Status& status);

  const File& file() const { return file_; }
  const fb::Method& method() const { return *file_.metadata->methods()->Get(0); }

  /// The bytes of one of a buffer's elements, in the file and on a device.
  int64_t width(int buffer) const { return std::max<int64_t>(widths_[static_cast<size_t>(buffer)], 1); }
  int64_t device_width(int buffer) const;
  int64_t device_bytes(int buffer, int64_t bytes) const {
    return bytes / width(buffer) * device_width(buffer);
  }
  /// Whether it is a weight in panels of float16, which stay packed.
  bool holds_half_panels(int buffer) const;

  /// Null on failure.
  std::shared_ptr<const DeviceWeights> weights_on(const std::shared_ptr<Device>& device, uint32_t timeout_ms,
                                                  Status& status) const;

 private:
  bool note_width(int buffer, uint8_t dtype);
  bool upload(const std::shared_ptr<Device>& device, DeviceWeights& weights, uint32_t timeout_ms,
              Status& status) const;

  File file_;
  std::vector<uint8_t> widths_;
  mutable std::mutex mutex_;
  mutable std::map<std::shared_ptr<Device>, std::shared_ptr<const DeviceWeights>> weights_;
};

}  // namespace ferrule::vulkan
