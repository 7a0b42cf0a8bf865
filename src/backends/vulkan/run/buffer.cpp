#include "backends/vulkan/run/buffer.h"

#include <algorithm>

namespace ferrule::vulkan {
namespace {

/// Vulkan lists memory types best first, and promises one for each use.
uint32_t memory_type(const VkPhysicalDeviceMemoryProperties& memory, uint32_t allowed, Buffer::Use use) {
  constexpr VkMemoryPropertyFlags kMapped =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const bool is_staging = use == Buffer::Use::kStaging;
  const VkMemoryPropertyFlags needed = is_staging ? kMapped : 0;
  const VkMemoryPropertyFlags liked =
      is_staging ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  for (const VkMemoryPropertyFlags flags : {needed | liked, needed}) {
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1U) != 0 && (memory.memoryTypes[type].propertyFlags & flags) == flags)
        return type;
    }
  }
  return 0;
}

}  // namespace

std::shared_ptr<Buffer> Buffer::create(const std::shared_ptr<Device>& device, Use use, int64_t bytes,
                                       Status& status) {
  auto buffer = std::make_shared<Buffer>(device, std::max<int64_t>(bytes, 4));
  return buffer->allocate(use, status) ? buffer : nullptr;
}

Buffer::~Buffer() {
  device_->vk().vkDestroyBuffer(device_->handle(), handle_, nullptr);
  if (memory_ == VK_NULL_HANDLE) return;
  device_->vk().vkFreeMemory(device_->handle(), memory_, nullptr);
  device_->return_allocation();
}

bool Buffer::allocate(Use use, Status& status) {
  Device& device = *device_;
  const VolkDeviceTable& vk = device.vk();
  const std::string action = "allocate " + std::to_string(bytes_) + " bytes";
  VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                          .size = static_cast<VkDeviceSize>(bytes_),
                          .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (use == Use::kDevice)
    info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
  if (info.size > device.physical().most_allocated_bytes)
    return device.check(VK_ERROR_OUT_OF_DEVICE_MEMORY, action, status);
  if (!device.create(vk.vkCreateBuffer, info, handle_, action, status)) return false;

  VkMemoryRequirements needs;
  vk.vkGetBufferMemoryRequirements(device.handle(), handle_, &needs);
  const VkPhysicalDeviceMemoryProperties& memory = device.physical().memory;
  const VkMemoryAllocateInfo request{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     .allocationSize = needs.size,
                                     .memoryTypeIndex = memory_type(memory, needs.memoryTypeBits, use)};
  if (needs.size > memory.memoryHeaps[memory.memoryTypes[request.memoryTypeIndex].heapIndex].size ||
      !device.claim_allocation())
    return device.check(VK_ERROR_OUT_OF_DEVICE_MEMORY, action, status);
  if (!device.create(vk.vkAllocateMemory, request, memory_, action, status)) {
    device.return_allocation();
    return false;
  }
  return device.check(vk.vkBindBufferMemory(device.handle(), handle_, memory_, 0), action, status) &&
         (use == Use::kDevice ||
          device.check(vk.vkMapMemory(device.handle(), memory_, 0, VK_WHOLE_SIZE, 0, &mapped_), action,
                       status));
}

}  // namespace ferrule::vulkan
