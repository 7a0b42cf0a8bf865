// Vulkan's loader, and the devices that it finds.
#pragma once

#include <volk.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "ferrule/backends.h"

namespace ferrule::vulkan {

struct PhysicalDevice {
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties;
  VkPhysicalDeviceMemoryProperties memory;
  VkDeviceSize most_allocated_bytes;
  uint32_t queue_family;
  bool is_portability_subset;
  /// Empty if it can serve.
  std::string shortcoming;
};

/// Starts Vulkan on first use, for the life of the process. Empty on failure, which says what to install.
std::span<const PhysicalDevice> physical_devices(Status& status);

/// `wanted` is a number or part of a name. Null takes FERRULE_DEVICE, and without that the best device.
const PhysicalDevice* choose_device(const char* wanted, Status& status);

ferrule_device describe_device(std::span<const PhysicalDevice> all, size_t number);

/// Whether a call succeeded. `action` completes "could not".
bool succeeded(VkResult result, std::string_view action, Status& status);

}  // namespace ferrule::vulkan
