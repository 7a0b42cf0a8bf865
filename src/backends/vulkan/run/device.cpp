#include "backends/vulkan/run/device.h"

namespace ferrule::vulkan {

std::shared_ptr<Device> Device::open(const PhysicalDevice& physical, Status& status) {
  static std::mutex mutex;
  // Never destroyed: at exit, a driver may be gone before its users are.
  static auto& devices = *new std::map<const PhysicalDevice*, std::shared_ptr<Device>>();
  const std::lock_guard lock(mutex);
  std::shared_ptr<Device>& kept = devices[&physical];
  if (kept != nullptr && !kept->is_lost()) return kept;
  kept = nullptr;
  auto device = std::make_shared<Device>(physical);
  if (device->start(status)) kept = std::move(device);
  return kept;
}

Device::~Device() {
  if (handle_ == VK_NULL_HANDLE) return;
  for (const auto& [variant, pipeline] : pipelines_) vk_.vkDestroyPipeline(handle_, pipeline, nullptr);
  vk_.vkDestroyPipelineLayout(handle_, pipeline_layout_, nullptr);
  vk_.vkDestroyDescriptorSetLayout(handle_, set_layout_, nullptr);
  vk_.vkDestroyDevice(handle_, nullptr);
}

bool Device::start(Status& status) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = physical_.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  // A device that has it requires it. What it leaves out concerns only images, events and drawing.
  const char* const portability = "VK_KHR_portability_subset";
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = physical_.is_portability_subset ? 1U : 0U,
                                .ppEnabledExtensionNames = &portability};
  VkDevice handle = VK_NULL_HANDLE;
  if (!check(vkCreateDevice(physical_.handle, &info, nullptr, &handle), "open the device", status))
    return false;
  handle_ = handle;
  volkLoadDeviceTable(&vk_, handle_);
  vk_.vkGetDeviceQueue(handle_, physical_.queue_family, 0, &queue_);
  return create_layouts(status);
}

bool Device::create_layouts(Status& status) {
  VkDescriptorSetLayoutBinding bindings[kBindings];
  for (uint32_t i = 0; i < kBindings; ++i)
    bindings[i] = {i, i == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                   VK_SHADER_STAGE_COMPUTE_BIT};
  const VkDescriptorSetLayoutCreateInfo set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                            .bindingCount = kBindings,
                                            .pBindings = bindings};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .setLayoutCount = 1,
                                          .pSetLayouts = &set_layout_};
  return create(vk_.vkCreateDescriptorSetLayout, set, set_layout_, "make a layout", status) &&
         create(vk_.vkCreatePipelineLayout, layout, pipeline_layout_, "make a layout", status);
}

VkPipeline Device::pipeline(const Variant& variant, Status& status) {
  const std::lock_guard lock(pipelines_mutex_);
  VkPipeline& kept = pipelines_[variant];
  if (kept != VK_NULL_HANDLE) return kept;

  const std::span<const uint32_t> code = code_of(variant.shader);
  const VkShaderModuleCreateInfo source{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = code.size_bytes(),
                                        .pCode = code.data()};
  VkShaderModule module = VK_NULL_HANDLE;
  if (!create(vk_.vkCreateShaderModule, source, module, "load a shader", status)) return VK_NULL_HANDLE;
  constexpr VkSpecializationMapEntry kEntries[] = {{0, 0, 4},  {1, 4, 4},  {2, 8, 4},
                                                   {3, 12, 4}, {4, 16, 4}, {5, 20, 4}};
  const VkSpecializationInfo constants{std::size(kEntries), kEntries, sizeof(variant.constants),
                                       variant.constants.data()};
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module,
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = pipeline_layout_};
  VkPipeline made = VK_NULL_HANDLE;
  if (check(vk_.vkCreateComputePipelines(handle_, VK_NULL_HANDLE, 1, &info, nullptr, &made),
            "compile a shader", status))
    kept = made;
  vk_.vkDestroyShaderModule(handle_, module, nullptr);
  return kept;
}

bool Device::submit(VkCommandBuffer commands, VkFence fence, Status& status) {
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  const std::lock_guard lock(queue_mutex_);
  return check(is_lost_ ? VK_ERROR_DEVICE_LOST : vk_.vkQueueSubmit(queue_, 1, &info, fence), "submit work",
               status);
}

bool Device::check(VkResult result, std::string_view action, Status& status) {
  if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
  return succeeded(result, action, status);
}

bool Device::claim_allocation() {
  if (++allocations_ <= limits().maxMemoryAllocationCount) return true;
  --allocations_;
  return false;
}

}  // namespace ferrule::vulkan
