#include "backends/vulkan/run/driver.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "backends/vulkan/run/shaders.h"
#include "base/parse_number.h"

namespace ferrule::vulkan {
namespace {

constexpr std::string_view kInstallDriver =
    "install your GPU's Vulkan driver (on Debian or Ubuntu, mesa-vulkan-drivers has those for AMD and Intel, "
    "and one that runs on the CPU; on macOS, MoltenVK)";

/// Makes the two calls with which Vulkan fills a list.
template <class T, class Fill>
std::vector<T> list_of(Fill fill) {
  uint32_t count = 0;
  fill(&count, static_cast<T*>(nullptr));
  std::vector<T> all(count);
  fill(&count, all.data());
  all.resize(std::min<size_t>(count, all.size()));
  return all;
}

bool has_extension(const std::vector<VkExtensionProperties>& all, std::string_view name) {
  return std::ranges::any_of(all,
                             [&](const VkExtensionProperties& each) { return each.extensionName == name; });
}

VkResult create_instance(VkInstance& instance) {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "Ferrule",
                                      .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  const auto extensions = list_of<VkExtensionProperties>(
      [](uint32_t* count, auto* all) { vkEnumerateInstanceExtensionProperties(nullptr, count, all); });
  // Without it the loader hides MoltenVK.
  const char* const portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  if (has_extension(extensions, portability)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }
  return vkCreateInstance(&info, nullptr, &instance);
}

/// The shaders keep to the least limits that Vulkan allows, but for the number of buffers.
PhysicalDevice examine(VkPhysicalDevice handle) {
  PhysicalDevice device{handle};
  vkGetPhysicalDeviceProperties(handle, &device.properties);
  vkGetPhysicalDeviceMemoryProperties(handle, &device.memory);
  if (device.properties.apiVersion < VK_API_VERSION_1_1) {
    device.shortcoming = "its driver is older than Vulkan 1.1";
    return device;
  }
  VkPhysicalDeviceMaintenance3Properties more{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &more};
  vkGetPhysicalDeviceProperties2(handle, &all);
  device.most_allocated_bytes = more.maxMemoryAllocationSize;
  const auto extensions = list_of<VkExtensionProperties>([&](uint32_t* count, auto* each) {
    vkEnumerateDeviceExtensionProperties(handle, nullptr, count, each);
  });
  device.is_portability_subset = has_extension(extensions, "VK_KHR_portability_subset");

  const auto families = list_of<VkQueueFamilyProperties>(
      [&](uint32_t* count, auto* each) { vkGetPhysicalDeviceQueueFamilyProperties(handle, count, each); });
  const auto family = std::ranges::find_if(
      families, [](const auto& each) { return (each.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0; });
  device.queue_family = static_cast<uint32_t>(family - families.begin());
  if (family == families.end()) device.shortcoming = "it has no compute queue";
  const uint32_t buffers = device.properties.limits.maxPerStageDescriptorStorageBuffers;
  if (buffers < kBindings - 1) {
    device.shortcoming = "it lets a shader use " + std::to_string(buffers) + " buffers, and " +
                         std::to_string(kBindings - 1) + " are needed";
  }
  return device;
}

std::vector<PhysicalDevice> start_vulkan(Status& status) {
  if (volkInitialize() != VK_SUCCESS) {
    status.fail(FERRULE_UNSUPPORTED,
                "Vulkan's loader is missing: install it (on Debian or Ubuntu, libvulkan1), and ",
                kInstallDriver);
    return {};
  }
  VkInstance instance = VK_NULL_HANDLE;
  const VkResult result = create_instance(instance);
  if (result != VK_ERROR_INCOMPATIBLE_DRIVER && !succeeded(result, "start Vulkan", status)) return {};
  std::vector<PhysicalDevice> devices;
  if (result == VK_SUCCESS) {
    volkLoadInstanceOnly(instance);
    for (const VkPhysicalDevice handle : list_of<VkPhysicalDevice>(
             [&](uint32_t*count, auto*all) { vkEnumeratePhysicalDevices(instance, count, all); }))
      devices.push_back(examine(handle));
    if (devices.empty()) vkDestroyInstance(instance, nullptr);
  }
  if (devices.empty()) status.fail(FERRULE_UNSUPPORTED, "there is no Vulkan device: ", kInstallDriver);
  return devices;
}

int merit_of(const PhysicalDevice& device) {
  constexpr VkPhysicalDeviceType kWorstFirst[] = {VK_PHYSICAL_DEVICE_TYPE_CPU, VK_PHYSICAL_DEVICE_TYPE_OTHER,
                                                  VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
                                                  VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU};
  if (!device.shortcoming.empty()) return -1;
  return static_cast<int>(std::ranges::find(kWorstFirst, device.properties.deviceType) - kWorstFirst);
}

bool is_named(const PhysicalDevice& device, size_t number, std::string_view wanted, size_t device_count) {
  const std::optional<size_t> wanted_number = parse_number<size_t>(wanted);
  // A model number, such as 4090, is part of a name.
  if (wanted_number && *wanted_number < std::max<size_t>(device_count, 100)) return wanted_number == number;
  const std::string_view name = device.properties.deviceName;
  const auto are_alike = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  return std::search(name.begin(), name.end(), wanted.begin(), wanted.end(), are_alike) != name.end();
}

}  // namespace

std::span<const PhysicalDevice> physical_devices(Status& status) {
  static std::mutex mutex;
  // Never destroyed: at exit, a driver may be gone before its users are.
  static auto& devices = *new std::vector<PhysicalDevice>();
  const std::lock_guard lock(mutex);
  if (devices.empty()) devices = start_vulkan(status);
  return devices;
}

const PhysicalDevice* choose_device(const char* wanted, Status& status) {
  const std::span<const PhysicalDevice> devices = physical_devices(status);
  if (devices.empty()) return nullptr;
  if (wanted == nullptr || *wanted == '\0') wanted = std::getenv("FERRULE_DEVICE");
  const std::string_view name = wanted != nullptr ? wanted : "";
  const PhysicalDevice* best = nullptr;
  for (size_t i = 0; i < devices.size(); ++i) {
    if (is_named(devices[i], i, name, devices.size()) &&
        (best == nullptr || merit_of(devices[i]) > merit_of(*best)))
      best = &devices[i];
  }
  if (best == nullptr) {
    status.fail(FERRULE_INVALID_ARGUMENT, "there is no device ", Quoted{name}, "; the devices are");
    for (size_t i = 0; i < devices.size(); ++i)
      status.add(i > 0 ? ", " : " ", i, ": ", Printable{devices[i].properties.deviceName});
    return nullptr;
  }
  if (best->shortcoming.empty()) return best;
  status.fail(FERRULE_UNSUPPORTED, "the device ", Quoted{best->properties.deviceName},
              " cannot serve: ", best->shortcoming);
  return nullptr;
}

ferrule_device describe_device(std::span<const PhysicalDevice> all, size_t number) {
  constexpr const char* kKinds[] = {"other", "integrated GPU", "discrete GPU", "virtual GPU", "software"};
  const PhysicalDevice& device = all[number];
  const auto kind = static_cast<size_t>(device.properties.deviceType);
  const bool can_serve = device.shortcoming.empty();
  uint64_t bytes = 0;
  for (const VkMemoryHeap& heap : std::span(device.memory.memoryHeaps, device.memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) bytes = std::max<uint64_t>(bytes, heap.size);
  }
  return {device.properties.deviceName, kKinds[kind < std::size(kKinds) ? kind : 0], bytes,
          can_serve && &*std::ranges::max_element(all, {}, merit_of) == &device,
          can_serve ? nullptr : device.shortcoming.c_str()};
}

bool succeeded(VkResult result, std::string_view action, Status& status) {
  switch (result) {
    case VK_SUCCESS:
      return true;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return status.fail(FERRULE_OUT_OF_MEMORY, "could not ", action, ": the driver is out of memory");
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_OUT_OF_POOL_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
    case VK_ERROR_MEMORY_MAP_FAILED:
      return status.fail(FERRULE_OUT_OF_MEMORY, "could not ", action, ": the device is out of memory");
    case VK_ERROR_DEVICE_LOST:
      return status.fail(FERRULE_BACKEND_FAULT, "could not ", action,
                         ": the device was lost, and with it any state; make a new instance");
    default:
      return status.fail(FERRULE_BACKEND_FAULT, "could not ", action, ": Vulkan gave error ",
                         static_cast<int>(result));
  }
}

}  // namespace ferrule::vulkan
