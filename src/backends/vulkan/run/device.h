#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "backends/vulkan/run/driver.h"
#include "backends/vulkan/run/shaders.h"

namespace ferrule::vulkan {

/// A logical device with its queue and pipelines, which all programs and threads share.
class Device {
 public:
  /// It stays open for the process, since pipelines are slow to make, unless it is lost. Null on failure.
  static std::shared_ptr<Device> open(const PhysicalDevice& physical, Status& status);

  explicit Device(const PhysicalDevice& physical) : physical_(physical) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  VkDevice handle() const { return handle_; }
  const VolkDeviceTable& vk() const { return vk_; }
  const PhysicalDevice& physical() const { return physical_; }
  const VkPhysicalDeviceLimits& limits() const { return physical_.properties.limits; }
  /// Every shader has the same.
  VkDescriptorSetLayout set_layout() const { return set_layout_; }
  VkPipelineLayout pipeline_layout() const { return pipeline_layout_; }

  /// Null on failure.
  VkPipeline pipeline(const Variant& variant, Status& status);
  bool submit(VkCommandBuffer commands, VkFence fence, Status& status);

  /// Like succeeded(), and remembers a loss.
  bool check(VkResult result, std::string_view action, Status& status);
  /// Calls one of the functions that make an object. What it leaves in a handle when it fails is undefined.
  template <class Function, class Info, class Handle>
  bool create(Function function, const Info& info, Handle& made, std::string_view action, Status& status) {
    const bool is_made = check(function(handle_, &info, nullptr, &made), action, status);
    if (!is_made) made = VK_NULL_HANDLE;
    return is_made;
  }
  bool is_lost() const { return is_lost_; }

  /// Counts one more allocation, unless that would pass the device's limit.
  bool claim_allocation();
  void return_allocation() { --allocations_; }

 private:
  bool start(Status& status);
  bool create_layouts(Status& status);

  const PhysicalDevice& physical_;
  VkDevice handle_ = VK_NULL_HANDLE;
  VolkDeviceTable vk_{};
  VkDescriptorSetLayout set_layout_ = VK_NULL_HANDLE;
  VkPipelineLayout pipeline_layout_ = VK_NULL_HANDLE;
  std::mutex queue_mutex_;
  VkQueue queue_ = VK_NULL_HANDLE;
  std::mutex pipelines_mutex_;
  std::map<Variant, VkPipeline> pipelines_;
  std::atomic<uint64_t> allocations_ = 0;
  std::atomic<bool> is_lost_ = false;
};

}  // namespace ferrule::vulkan
