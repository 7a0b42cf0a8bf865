#pragma once

#include <memory>

#include "backends/vulkan/run/device.h"

namespace ferrule::vulkan {

/// A buffer with memory of its own. Submitted work shares it, so that it is never freed while in use.
class Buffer {
 public:
  /// Data passes between the two, so a device's own memory need not be visible to the host.
  enum class Use { kDevice, kStaging };

  /// Null on failure.
  static std::shared_ptr<Buffer> create(const std::shared_ptr<Device>& device, Use use, int64_t bytes,
                                        Status& status);

  Buffer(std::shared_ptr<Device> device, int64_t bytes) : device_(std::move(device)), bytes_(bytes) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  VkBuffer handle() const { return handle_; }
  int64_t bytes() const { return bytes_; }
  /// For staging. It is coherent.
  std::byte* data() const { return static_cast<std::byte*>(mapped_); }

 private:
  bool allocate(Use use, Status& status);

  std::shared_ptr<Device> device_;
  int64_t bytes_;
  VkBuffer handle_ = VK_NULL_HANDLE;
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
  void* mapped_ = nullptr;
};

/// Bytes of a buffer, from `offset` on.
struct Place {
  const Buffer* buffer = nullptr;
  int64_t offset = 0;

  Place operator+(int64_t bytes) const { return {buffer, offset + bytes}; }
};

}  // namespace ferrule::vulkan
