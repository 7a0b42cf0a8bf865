#pragma once

#include <memory>
#include <vector>

#include "backends/vulkan/run/buffer.h"

namespace ferrule::vulkan {

/// A command buffer that is recorded once, and may be run many times. It keeps alive what it uses.
class Commands {
 public:
  /// If the device is still at work after a timeout, they are freed only once it is seen to have finished.
  struct Retire {
    void operator()(Commands* commands) const;
  };
  using Pointer = std::unique_ptr<Commands, Retire>;

  /// Begins to record, with room for so many dispatches. Null on failure.
  static Pointer begin(const std::shared_ptr<Device>& device, size_t dispatches, Status& status);

  void keep(std::shared_ptr<const void> used) { kept_.push_back(std::move(used)); }
  void copy(Place from, Place to, int64_t bytes);
  /// What follows, the host included, sees all that came before.
  void barrier();
  bool dispatch(const Variant& variant, std::span<const VkDescriptorBufferInfo, kBindings> bindings,
                int64_t groups, Status& status);
  bool end(Status& status);

  /// Submits them and waits.
  bool run(uint32_t timeout_ms, Status& status);
  /// Waits for a run that timed out, if there is one.
  bool finish(uint32_t timeout_ms, Status& status);

 private:
  explicit Commands(std::shared_ptr<Device> device) : device_(std::move(device)), vk_(device_->vk()) {}
  ~Commands();
  bool start(size_t dispatches, Status& status);

  std::shared_ptr<Device> device_;
  const VolkDeviceTable& vk_;
  std::vector<std::shared_ptr<const void>> kept_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkDescriptorPool sets_ = VK_NULL_HANDLE;
  VkCommandBuffer handle_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;
  bool is_running_ = false;
  Commands* next_retired_ = nullptr;
};

}  // namespace ferrule::vulkan
