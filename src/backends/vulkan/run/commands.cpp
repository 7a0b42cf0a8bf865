#include "backends/vulkan/run/commands.h"

#include "base/checked.h"

namespace ferrule::vulkan {

void Commands::Retire::operator()(Commands* commands) const {
  static std::mutex mutex;
  static Commands* retired = nullptr;
  const std::lock_guard lock(mutex);
  commands->next_retired_ = std::exchange(retired, commands);
  for (Commands** link = &retired; *link != nullptr;) {
    Commands* const each = *link;
    Status ignored;
    each->finish(0, ignored);
    if (each->is_running_) {
      link = &each->next_retired_;
    } else {
      *link = each->next_retired_;
      delete each;
    }
  }
}

Commands::Pointer Commands::begin(const std::shared_ptr<Device>& device, size_t dispatches, Status& status) {
  Pointer commands(new Commands(device));
  if (!commands->start(dispatches, status)) return nullptr;
  commands->barrier();
  return commands;
}

Commands::~Commands() {
  vk_.vkDestroyFence(device_->handle(), fence_, nullptr);
  vk_.vkDestroyCommandPool(device_->handle(), pool_, nullptr);
  vk_.vkDestroyDescriptorPool(device_->handle(), sets_, nullptr);
}

bool Commands::start(size_t dispatches, Status& status) {
  constexpr std::string_view kAction = "begin to record";
  const auto count = static_cast<uint32_t>(dispatches);
  const VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count},
                                        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * (kBindings - 1)}};
  const VkDescriptorPoolCreateInfo sets{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                        .maxSets = count,
                                        .poolSizeCount = 2,
                                        .pPoolSizes = sizes};
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .queueFamilyIndex = device_->physical().queue_family};
  if ((count > 0 && !device_->create(vk_.vkCreateDescriptorPool, sets, sets_, kAction, status)) ||
      !device_->create(vk_.vkCreateCommandPool, pool, pool_, kAction, status) ||
      !device_->create(vk_.vkCreateFence, VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, fence_,
                       kAction, status))
    return false;
  const VkCommandBufferAllocateInfo request{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_, .commandBufferCount = 1};
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  return device_->check(vk_.vkAllocateCommandBuffers(device_->handle(), &request, &handle_), kAction,
                        status) &&
         device_->check(vk_.vkBeginCommandBuffer(handle_, &begin), kAction, status);
}

void Commands::copy(Place from, Place to, int64_t bytes) {
  const VkBufferCopy region{static_cast<VkDeviceSize>(from.offset), static_cast<VkDeviceSize>(to.offset),
                            static_cast<VkDeviceSize>(bytes)};
  if (bytes > 0) vk_.vkCmdCopyBuffer(handle_, from.buffer->handle(), to.buffer->handle(), 1, &region);
}

void Commands::barrier() {
  constexpr VkPipelineStageFlags kStages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT |
                                   VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_HOST_READ_BIT;
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, kWrites | kReads};
  vk_.vkCmdPipelineBarrier(handle_, kStages, kStages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0, nullptr,
                           0, nullptr);
}

bool Commands::dispatch(const Variant& variant, std::span<const VkDescriptorBufferInfo, kBindings> bindings,
                        int64_t groups, Status& status) {
  const VkPipeline pipeline = device_->pipeline(variant, status);
  const VkDescriptorSetLayout layout = device_->set_layout();
  const VkDescriptorSetAllocateInfo request{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                            .descriptorPool = sets_,
                                            .descriptorSetCount = 1,
                                            .pSetLayouts = &layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  if (pipeline == VK_NULL_HANDLE ||
      !device_->check(vk_.vkAllocateDescriptorSets(device_->handle(), &request, &set), "bind buffers",
                      status))
    return false;
  VkWriteDescriptorSet writes[kBindings];
  for (uint32_t i = 0; i < kBindings; ++i) {
    writes[i] = {
        .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
        .dstSet = set,
        .dstBinding = i,
        .descriptorCount = 1,
        .descriptorType = i == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
        .pBufferInfo = &bindings[i]};
  }
  vk_.vkUpdateDescriptorSets(device_->handle(), kBindings, writes, 0, nullptr);
  vk_.vkCmdBindPipeline(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  vk_.vkCmdBindDescriptorSets(handle_, VK_PIPELINE_BIND_POINT_COMPUTE, device_->pipeline_layout(), 0, 1, &set,
                              0, nullptr);
  const int64_t lines = ceil_div(groups, device_->limits().maxComputeWorkGroupCount[0]);
  vk_.vkCmdDispatch(handle_, static_cast<uint32_t>(ceil_div(groups, lines)), static_cast<uint32_t>(lines), 1);
  return true;
}

bool Commands::end(Status& status) {
  barrier();
  return device_->check(vk_.vkEndCommandBuffer(handle_), "record commands", status);
}

bool Commands::run(uint32_t timeout_ms, Status& status) {
  if (!finish(timeout_ms, status) ||
      !device_->check(vk_.vkResetFences(device_->handle(), 1, &fence_), "submit work", status) ||
      !device_->submit(handle_, fence_, status))
    return false;
  is_running_ = true;
  return finish(timeout_ms, status);
}

bool Commands::finish(uint32_t timeout_ms, Status& status) {
  if (!is_running_) return true;
  const VkResult result =
      vk_.vkWaitForFences(device_->handle(), 1, &fence_, VK_TRUE, uint64_t{timeout_ms} * 1'000'000);
  is_running_ = result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST;
  if (result == VK_TIMEOUT)
    return status.fail(FERRULE_BACKEND_FAULT, "the device did not finish within ", timeout_ms, " ms");
  // After a loss, a wait may succeed although the work was dropped.
  return device_->check(device_->is_lost() ? VK_ERROR_DEVICE_LOST : result, "finish the work", status);
}

}  // namespace ferrule::vulkan
