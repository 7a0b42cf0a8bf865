// The run half's face to the runtime.
#include "runtime/backend.h"

#include <optional>

#include "backends/vulkan/run/recording.h"
#include "ferrule/backends.h"

namespace ferrule::vulkan {
namespace {

constexpr uint32_t kDefaultTimeoutMs = 120'000;

/// No exception may reach the runtime's core.
template <class Work>
bool guarded(Status& status, Work work) {
  try {
    return work();
  } catch (const std::exception&) {
    return status.fail(FERRULE_OUT_OF_MEMORY, "out of memory");
  }
}

class VulkanInstance final : public DelegateInstance {
 public:
  VulkanInstance(const Subgraph& subgraph, const Allocator& allocator, const std::shared_ptr<Device>& device,
                 std::shared_ptr<const DeviceWeights> weights, uint32_t timeout_ms)
      : subgraph_(subgraph),
        planner_(subgraph, allocator),
        state_(device, timeout_ms),
        recording_(subgraph, device, std::move(weights), state_, timeout_ms) {}

  bool init(Status& status) { return planner_.init(status) && state_.init(subgraph_, planner_, status); }

  bool prepare(std::span<const ferrule_tensor> inputs, std::span<ferrule_tensor> outputs,
               Status& status) override {
    const auto& ports = *subgraph_.method().outputs();
    if (outputs.size() != ports.size()) return damaged(status, "a subgraph has the wrong number of outputs");
    if (!guarded(status, [&] { return record_for(inputs, status); })) return false;
    for (uint32_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = {nullptr, static_cast<ferrule_dtype>(ports[i]->dtype()), output_shapes_[i].size(),
                    output_shapes_[i].data(), nullptr};
    }
    return true;
  }

  bool execute(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs,
               Status& status) override {
    return recording_.run(inputs, outputs, status);
  }

  bool get_state(size_t slot, ferrule_tensor& value, Status& status) override {
    return guarded(status, [&] { return state_.get(slot, value, status); });
  }
  bool set_state(size_t slot, const ferrule_tensor& value, Status& status) override {
    return guarded(status, [&] { return recording_.finish(status) && state_.set(slot, value, status); });
  }
  bool reset(Status& status) override {
    return guarded(status, [&] { return recording_.finish(status) && state_.reset(status); });
  }

  void release() override { delete this; }

 private:
  bool record_for(std::span<const ferrule_tensor> inputs, Status& status) {
    std::vector<std::vector<int64_t>> shapes;
    for (const ferrule_tensor& input : inputs) shapes.emplace_back(input.shape, input.shape + input.rank);
    if (shapes == recorded_shapes_) return true;
    recorded_shapes_.reset();
    CallPlan plan;
    if (!planner_.plan(inputs, plan, status)) return false;
    output_shapes_ = plan.output_shapes;
    if (!recording_.record(std::move(plan), status)) return false;
    recorded_shapes_ = std::move(shapes);
    return true;
  }

  const Subgraph& subgraph_;
  Planner planner_;
  DeviceState state_;
  Recording recording_;
  std::optional<std::vector<std::vector<int64_t>>> recorded_shapes_;
  std::vector<std::vector<int64_t>> output_shapes_;
};

class VulkanProgram final : public DelegateProgram {
 public:
  explicit VulkanProgram(const Allocator& allocator) : allocator_(allocator) {}

  bool open(std::span<const std::byte> blob, Status& status) { return subgraph_.open(blob, status); }

  std::unique_ptr<DelegateInstance, Release> create_instance(const ferrule_instance_options& options,
                                                             Status& status) const override {
    std::unique_ptr<VulkanInstance, Release> instance;
    const bool is_made = guarded(status, [&] {
      const uint32_t timeout_ms = options.timeout_ms > 0 ? options.timeout_ms : kDefaultTimeoutMs;
      const PhysicalDevice* physical = choose_device(options.device, status);
      const std::shared_ptr<Device> device = physical != nullptr ? Device::open(*physical, status) : nullptr;
      auto weights = device != nullptr ? subgraph_.weights_on(device, timeout_ms, status) : nullptr;
      if (weights == nullptr) return false;
      instance.reset(new VulkanInstance(subgraph_, allocator_, device, std::move(weights), timeout_ms));
      return instance->init(status);
    });
    return is_made ? std::move(instance) : nullptr;
  }

  void release() override { delete this; }

 private:
  Allocator allocator_;
  Subgraph subgraph_;
};

class VulkanBackend final : public ferrule_backend {
 public:
  const char* name() const override { return "vulkan"; }
  bool probe(Status& status) const override {
    return guarded(status, [&] { return !physical_devices(status).empty(); });
  }

  std::unique_ptr<DelegateProgram, Release> load(std::span<const std::byte> blob, const Allocator& allocator,
                                                 Status& status) const override {
    std::unique_ptr<VulkanProgram, Release> program;
    const bool is_loaded = guarded(status, [&] {
      program.reset(new VulkanProgram(allocator));
      return program->open(blob, status);
    });
    return is_loaded ? std::move(program) : nullptr;
  }
};

}  // namespace
}  // namespace ferrule::vulkan

const ferrule_backend* ferrule_vulkan_backend() {
  static constexpr ferrule::vulkan::VulkanBackend kBackend;
  return &kBackend;
}

ferrule_code ferrule_vulkan_devices(ferrule_device* devices, size_t room, size_t* count,
                                    ferrule_status* out) {
  *count = 0;
  ferrule::Status status;
  if (!ferrule_vulkan_backend()->probe(status)) return status.report(out);
  const auto all = ferrule::vulkan::physical_devices(status);
  *count = all.size();
  for (size_t i = 0; i < std::min(room, all.size()); ++i)
    devices[i] = ferrule::vulkan::describe_device(all, i);
  return status.report(out);
}
