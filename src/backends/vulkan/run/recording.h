#pragma once

#include <vector>

#include "backends/vulkan/run/commands.h"
#include "backends/vulkan/run/device_state.h"
#include "backends/vulkan/run/planner.h"

namespace ferrule::vulkan {

/// A whole call as one command buffer: the inputs go up, the shaders run, the state takes its next value
/// unless a shader found a fault, and the outputs come down.
class Recording {
 public:
  Recording(const Subgraph& subgraph, std::shared_ptr<Device> device,
            std::shared_ptr<const DeviceWeights> weights, const DeviceState& state, uint32_t timeout_ms)
      : subgraph_(subgraph),
        method_(subgraph.method()),
        device_(std::move(device)),
        weights_(std::move(weights)),
        state_(state),
        timeout_ms_(timeout_ms) {}

  /// Takes the place of the last one, and keeps its memory if that is enough. On failure there is none.
  bool record(CallPlan plan, Status& status);
  bool run(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs, Status& status);
  /// Waits for a call that timed out, if there is one.
  bool finish(Status& status) { return commands_ == nullptr || commands_->finish(timeout_ms_, status); }

 private:
  /// An input or an output, in the staging buffer.
  struct Transfer {
    int buffer;
    int64_t offset;
    int64_t bytes;
  };

  /// Where a dispatch's own data lies, in the staging buffer and in the arena alike.
  struct Constants {
    int64_t parameters;
    int64_t table;
  };

  bool lay_out(const CallPlan& plan, Status& status);
  bool reserve(std::shared_ptr<Buffer>& buffer, Buffer::Use use, int64_t bytes, Status& status);
  bool bind(const View& view, Place table, VkDescriptorBufferInfo& binding, int32_t& start,
            Status& status) const;
  bool add_dispatch(Dispatch& dispatch, const Constants& constants, Commands& commands, Status& status) const;
  bool report(const Fault& fault, Status& status) const;

  const Subgraph& subgraph_;
  const fb::Method& method_;
  std::shared_ptr<Device> device_;
  std::shared_ptr<const DeviceWeights> weights_;
  const DeviceState& state_;
  uint32_t timeout_ms_;

  std::shared_ptr<Buffer> arena_;
  std::shared_ptr<Buffer> staging_;
  /// Both begin with the fault, and then the dispatches' constants.
  int64_t header_bytes_ = 0;
  std::vector<Constants> constants_;
  Place scratch_;
  /// By buffer of the method.
  std::vector<Place> places_;
  std::vector<Transfer> inputs_;
  std::vector<Transfer> outputs_;
  Commands::Pointer commands_;
};

}  // namespace ferrule::vulkan
