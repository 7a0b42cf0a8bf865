// A Vulkan layer that makes a real driver fail or look smaller, and counts what is asked of it.
// tests/python/backends/test_vulkan_faults.py reaches its variables through ctypes.
#include <vulkan/vk_layer.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string_view>
#include <vector>

extern "C" {
/// The call that brings this to zero runs out of memory.
int calls_until_failure = 0;
int loses_device = 0;
int hangs = 0;
int drops_barriers = 0;
/// The last device poses as a discrete GPU with the portability subset and tight limits, whose own memory the
/// host cannot see.
int poses_as_gpu = 0;
int most_buffers = 10;

int live_objects = 0;
int allocated_bytes = 0;
int recordings = 0;
int submissions = 0;
int last_timeout_ms = 0;
}

namespace {

constexpr std::string_view kPortability = "VK_KHR_portability_subset";

VkInstance the_instance;
PFN_vkGetInstanceProcAddr next_for_instance;
PFN_vkGetDeviceProcAddr next_for_device;
std::map<std::string_view, PFN_vkVoidFunction> next_functions;
VkPhysicalDevice posing_device;

#define NEXT(name) reinterpret_cast<PFN_##name>(next_functions.at(#name))

bool fails() { return calls_until_failure > 0 && --calls_until_failure == 0; }

template <class Link>
Link* find_link(const void* chain, VkStructureType type) {
  auto* link = static_cast<Link*>(const_cast<void*>(chain));
  while (link->sType != type || link->function != VK_LAYER_LINK_INFO)
    link = static_cast<Link*>(const_cast<void*>(link->pNext));
  return link;
}

template <class Call>
VkResult counted(Call call) {
  const VkResult result = fails() ? VK_ERROR_OUT_OF_DEVICE_MEMORY : call();
  live_objects += result == VK_SUCCESS ? 1 : 0;
  return result;
}

VkResult enumerate_devices(VkInstance instance, uint32_t* count, VkPhysicalDevice* devices) {
  const VkResult result = NEXT(vkEnumeratePhysicalDevices)(instance, count, devices);
  if (poses_as_gpu != 0 && devices != nullptr && *count > 0) posing_device = devices[*count - 1];
  return result;
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  NEXT(vkGetPhysicalDeviceProperties)(device, properties);
  if (device != posing_device) return;
  std::strcpy(properties->deviceName, "Pretend \x1b[31mGPU 4090");
  properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  VkPhysicalDeviceLimits& limits = properties->limits;
  limits.maxComputeWorkGroupCount[0] = 7;
  limits.maxComputeWorkGroupInvocations = 128;
  limits.maxComputeSharedMemorySize = limits.maxUniformBufferRange = 16384;
  limits.maxStorageBufferRange = 1 << 18;
  limits.minStorageBufferOffsetAlignment = limits.minUniformBufferOffsetAlignment = 256;
  limits.maxMemoryAllocationCount = 8;
  limits.maxPerStageDescriptorStorageBuffers = static_cast<uint32_t>(most_buffers);
}

void get_memory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties* memory) {
  NEXT(vkGetPhysicalDeviceMemoryProperties)(device, memory);
  if (device != posing_device) return;
  memory->memoryTypeCount = 2;
  memory->memoryTypes[0] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
  memory->memoryTypes[1] = {VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 0};
}

VkResult enumerate_extensions(VkPhysicalDevice device, const char* layer, uint32_t* count,
                              VkExtensionProperties* all) {
  const VkResult result = NEXT(vkEnumerateDeviceExtensionProperties)(device, layer, count, all);
  if (device != posing_device || layer != nullptr) return result;
  if (all != nullptr) all[*count] = {"VK_KHR_portability_subset", 1};
  ++*count;
  return result;
}

void get_needs(VkDevice device, VkBuffer buffer, VkMemoryRequirements* needs) {
  NEXT(vkGetBufferMemoryRequirements)(device, buffer, needs);
  if (poses_as_gpu != 0) needs->memoryTypeBits = 3;
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info, const VkAllocationCallbacks* callbacks,
                  VkDeviceMemory* memory) {
  VkMemoryAllocateInfo real = *info;
  if (poses_as_gpu != 0) real.memoryTypeIndex = 0;
  allocated_bytes += static_cast<int>(info->allocationSize);
  return counted([&] { return NEXT(vkAllocateMemory)(device, &real, callbacks, memory); });
}

VkResult begin_recording(VkCommandBuffer commands, const VkCommandBufferBeginInfo* info) {
  ++recordings;
  return fails() ? VK_ERROR_OUT_OF_HOST_MEMORY : NEXT(vkBeginCommandBuffer)(commands, info);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* all, VkFence fence) {
  ++submissions;
  return fails() ? VK_ERROR_OUT_OF_DEVICE_MEMORY : NEXT(vkQueueSubmit)(queue, count, all, fence);
}

VkResult wait_for(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all, uint64_t timeout) {
  last_timeout_ms = static_cast<int>(timeout / 1'000'000);
  if (hangs != 0) return VK_TIMEOUT;
  const VkResult result = NEXT(vkWaitForFences)(device, count, fences, all, timeout);
  return loses_device != 0 ? VK_ERROR_DEVICE_LOST : result;
}

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* callbacks,
                         VkInstance* instance);
VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* callbacks, VkDevice* device);
PFN_vkVoidFunction find_for_device(VkDevice device, const char* name);

using Hooks = std::map<std::string_view, PFN_vkVoidFunction>;

#define HOOK(name, ...) \
  { #name, reinterpret_cast < PFN_vkVoidFunction>(static_cast <PFN_##name>(__VA_ARGS__)) }
#define FALLIBLE(name) \
  HOOK(name, [](auto... all) { return fails() ? VK_ERROR_OUT_OF_DEVICE_MEMORY : NEXT(name)(all...); })
#define RELEASE(name)                                       \
  HOOK(name, [](auto device, auto object, auto callbacks) { \
    live_objects -= object != VK_NULL_HANDLE ? 1 : 0;       \
    NEXT(name)(device, object, callbacks);                  \
  })
#define OBJECT(kind)                                                                                       \
  HOOK(vkCreate##kind, [](auto... all) { return counted([&] { return NEXT(vkCreate##kind)(all...); }); }), \
      RELEASE(vkDestroy##kind)

const Hooks kInstanceHooks = {
    HOOK(vkCreateInstance, create_instance),
    HOOK(vkCreateDevice, create_device),
    HOOK(vkEnumeratePhysicalDevices, enumerate_devices),
    HOOK(vkGetPhysicalDeviceProperties, get_properties),
    HOOK(vkGetPhysicalDeviceMemoryProperties, get_memory),
    HOOK(vkEnumerateDeviceExtensionProperties, enumerate_extensions),
};

const Hooks kDeviceHooks = {
    HOOK(vkGetDeviceProcAddr, find_for_device),
    HOOK(vkGetBufferMemoryRequirements, get_needs),
    HOOK(vkAllocateMemory, allocate),
    RELEASE(vkFreeMemory),
    HOOK(vkBeginCommandBuffer, begin_recording),
    HOOK(vkQueueSubmit, submit),
    HOOK(vkWaitForFences, wait_for),
    HOOK(vkCmdPipelineBarrier,
         [](auto... all) { return drops_barriers != 0 ? void() : NEXT(vkCmdPipelineBarrier)(all...); }),
    OBJECT(Buffer),
    OBJECT(CommandPool),
    OBJECT(DescriptorPool),
    OBJECT(Fence),
    OBJECT(ShaderModule),
    FALLIBLE(vkAllocateCommandBuffers),
    FALLIBLE(vkAllocateDescriptorSets),
    FALLIBLE(vkBindBufferMemory),
    FALLIBLE(vkCreateComputePipelines),
    FALLIBLE(vkCreateDescriptorSetLayout),
    FALLIBLE(vkCreatePipelineLayout),
    FALLIBLE(vkEndCommandBuffer),
    FALLIBLE(vkMapMemory),
};

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* callbacks,
                         VkInstance* instance) {
  auto* link =
      find_link<VkLayerInstanceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
  next_for_instance = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(next_for_instance(nullptr, "vkCreateInstance"));
  if (const VkResult result = create(info, callbacks, instance); result != VK_SUCCESS) return result;
  the_instance = *instance;
  for (const auto& [name, hook] : kInstanceHooks)
    next_functions[name] = next_for_instance(the_instance, name.data());
  return VK_SUCCESS;
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* callbacks, VkDevice* device) {
  auto* link = find_link<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  next_for_device = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;
  if (fails()) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  std::vector<const char*> extensions(info->ppEnabledExtensionNames,
                                      info->ppEnabledExtensionNames + info->enabledExtensionCount);
  if ((std::erase(extensions, kPortability) > 0) != (physical == posing_device))
    return VK_ERROR_EXTENSION_NOT_PRESENT;
  VkDeviceCreateInfo real = *info;
  real.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  real.ppEnabledExtensionNames = extensions.data();
  if (const VkResult result = NEXT(vkCreateDevice)(physical, &real, callbacks, device); result != VK_SUCCESS)
    return result;
  for (const auto& [name, hook] : kDeviceHooks) next_functions[name] = next_for_device(*device, name.data());
  return VK_SUCCESS;
}

PFN_vkVoidFunction find_for_device(VkDevice device, const char* name) {
  return kDeviceHooks.contains(name) ? kDeviceHooks.at(name) : next_for_device(device, name);
}

PFN_vkVoidFunction find_for_instance(VkInstance instance, const char* name) {
  if (std::string_view(name) == "vkGetInstanceProcAddr")
    return reinterpret_cast<PFN_vkVoidFunction>(find_for_instance);
  return kInstanceHooks.contains(name) ? kInstanceHooks.at(name) : next_for_instance(instance, name);
}

}  // namespace

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* interface) {
  interface->loaderLayerInterfaceVersion = 2;
  interface->pfnGetInstanceProcAddr = find_for_instance;
  interface->pfnGetDeviceProcAddr = find_for_device;
  return VK_SUCCESS;
}
