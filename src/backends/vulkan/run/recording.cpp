#include "backends/vulkan/run/recording.h"

#include "backends/vulkan/run/elements.h"
#include "format/placement.h"

namespace ferrule::vulkan {
namespace {

/// No device asks for a coarser alignment of a binding.
constexpr int64_t kBindingAlignment = 256;

/// Hands out aligned offsets.
struct Offsets {
  int64_t end = 0;

  int64_t take(int64_t bytes) {
    return std::exchange(end, saturating_add(end, round_up(bytes, kBindingAlignment)));
  }
};

VkDescriptorBufferInfo binding_of(Place place, int64_t bytes) {
  return {place.buffer->handle(), static_cast<VkDeviceSize>(place.offset), static_cast<VkDeviceSize>(bytes)};
}

}  // namespace

bool Recording::reserve(std::shared_ptr<Buffer>& buffer, Buffer::Use use, int64_t bytes, Status& status) {
  if (buffer != nullptr && buffer->bytes() >= bytes) return true;
  // Sizes that creep up must not allocate on every call.
  const int64_t roomy = buffer != nullptr ? buffer->bytes() + buffer->bytes() / 4 : 0;
  buffer = nullptr;
  if (Status ignored; roomy > bytes) buffer = Buffer::create(device_, use, roomy, ignored);
  if (buffer == nullptr) buffer = Buffer::create(device_, use, bytes, status);
  return buffer != nullptr;
}

bool Recording::lay_out(const CallPlan& plan, Status& status) {
  Offsets staging;
  staging.take(sizeof(Fault));
  constants_.clear();
  for (const Dispatch& dispatch : plan.dispatches)
    constants_.push_back(
        {staging.take(sizeof(Parameters)), staging.take(std::ssize(dispatch.table) * kWordBytes)});
  header_bytes_ = staging.end;
  const auto transfers = [&](const auto& ports) {
    std::vector<Transfer> all;
    for (const fb::Port* port : ports) {
      const int64_t bytes = plan.buffer_bytes[static_cast<size_t>(port->buffer())];
      all.push_back({port->buffer(), staging.take(bytes), bytes});
    }
    return all;
  };
  inputs_ = transfers(*method_.inputs());
  outputs_ = transfers(*method_.outputs());

  Offsets arena{header_bytes_};
  scratch_.offset = arena.take(View::kScratchWords * kWordBytes);
  places_ = weights_->places;
  const auto buffer_at = [&](size_t index) -> const fb::Buffer& {
    return *at(method_.buffers(), static_cast<int64_t>(index));
  };
  for (size_t i = 0; i < places_.size(); ++i) {
    if (buffer_at(i).kind() == fb::BufferKind::NextState)
      places_[i].offset = arena.take(plan.buffer_bytes[i]);
  }
  std::vector<int64_t> heights(method_.steps()->size() + 2);
  Skyline skyline(heights);
  for (size_t i = 0; i < places_.size(); ++i) {
    if (is_in_arena(buffer_at(i).kind()))
      places_[i].offset = saturating_add(arena.end, skyline.place(buffer_at(i), plan.buffer_bytes[i]));
  }
  if (!reserve(arena_, Buffer::Use::kDevice, saturating_add(arena.end, skyline.top()), status) ||
      !reserve(staging_, Buffer::Use::kStaging, staging.end, status))
    return false;
  scratch_.buffer = arena_.get();
  for (size_t i = 0; i < places_.size(); ++i) {
    if (buffer_at(i).kind() != fb::BufferKind::Weight) places_[i].buffer = arena_.get();
    if (buffer_at(i).kind() == fb::BufferKind::State)
      places_[i] = state_.place(static_cast<size_t>(buffer_at(i).index()));
  }
  return true;
}

/// Only what the view spans is bound, since an arena may be larger than a binding can be.
bool Recording::bind(const View& view, Place table, VkDescriptorBufferInfo& binding, int32_t& start,
                     Status& status) const {
  const Place place = view.buffer == View::kTable     ? table
                      : view.buffer == View::kScratch ? scratch_
                                                      : places_[static_cast<size_t>(view.buffer)];
  const int64_t width = view.is_half_panels ? 2 : width_on_device(static_cast<int64_t>(size_of(view.dtype)));
  int64_t lowest = view.offset;
  int64_t highest = view.offset;
  for (size_t axis = 0; axis < view.rank; ++axis)
    (view.strides[axis] < 0 ? lowest : highest) += view.strides[axis] * (view.shape[axis] - 1);
  const int64_t begin = (place.offset + lowest * width) / kBindingAlignment * kBindingAlignment;
  const int64_t bytes = round_up(place.offset + (highest + 1) * width, kWordBytes) - begin;
  // Shaders index with 32 bits.
  const int64_t most = std::min<int64_t>(device_->limits().maxStorageBufferRange, int64_t{1} << 31);
  if (bytes > most) {
    return status.fail(FERRULE_UNSUPPORTED, "a tensor of shape ", ShapeText{view.extents()}, " spans ", bytes,
                       " bytes, and this device binds at most ", most);
  }
  binding = binding_of({place.buffer, begin}, bytes);
  start = static_cast<int32_t>((place.offset - begin) / width + view.offset);
  return true;
}

bool Recording::add_dispatch(Dispatch& dispatch, const Constants& constants, Commands& commands,
                             Status& status) const {
  const Place arena{arena_.get()};
  std::array<VkDescriptorBufferInfo, kBindings> bindings;
  bindings.fill(binding_of(arena + constants.parameters, sizeof(Parameters)));
  bindings[1] = binding_of(arena, sizeof(Fault));
  for (size_t slot = 0; slot < kOperandSlots; ++slot) {
    const View& view = dispatch.operands[slot];
    if (view.present() && view.count() > 0 &&
        !bind(view, arena + constants.table, bindings[2 + slot], dispatch.parameters.starts[slot], status))
      return false;
  }
  if (dispatch.overflows())
    return status.fail(FERRULE_UNSUPPORTED, "its sizes are too large for the 32-bit indices of a shader");
  std::memcpy(staging_->data() + constants.parameters, &dispatch.parameters, sizeof(Parameters));
  change_width(dispatch.table.data(), kWordBytes, staging_->data() + constants.table, kWordBytes,
               std::ssize(dispatch.table));
  commands.barrier();
  return commands.dispatch(dispatch.variant, bindings, dispatch.groups, status);
}

bool Recording::record(CallPlan plan, Status& status) {
  if (!finish(status)) return false;
  commands_ = nullptr;
  if (!lay_out(plan, status)) return false;
  Commands::Pointer commands = Commands::begin(device_, plan.dispatches.size(), status);
  if (commands == nullptr) return false;
  for (const auto& buffer : {arena_, staging_, state_.buffer()}) commands->keep(buffer);
  commands->keep(weights_);

  const Place staging{staging_.get()};
  const auto place_of = [&](int buffer) { return places_[static_cast<size_t>(buffer)]; };
  commands->copy(staging, {arena_.get()}, header_bytes_);
  for (const Transfer& input : inputs_)
    commands->copy(staging + input.offset, place_of(input.buffer), input.bytes);
  for (const fb::State* state : *method_.states()) {
    const int current = state->current()->buffer();
    if (state->update() != fb::StateUpdate::Swap)
      commands->copy(place_of(current), place_of(state->next()->buffer()),
                     plan.buffer_bytes[static_cast<size_t>(current)]);
  }
  for (size_t i = 0; i < plan.dispatches.size(); ++i) {
    if (!add_dispatch(plan.dispatches[i], constants_[i], *commands, status))
      return blame(method_, plan.dispatches[i].parameters.label, status);
  }
  commands->barrier();
  commands->copy({arena_.get()}, staging, sizeof(Fault));
  for (const Transfer& output : outputs_)
    commands->copy(place_of(output.buffer), staging + output.offset, output.bytes);
  if (!commands->end(status)) return false;
  commands_ = std::move(commands);
  return true;
}

bool Recording::run(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs,
                    Status& status) {
  if (!finish(status)) return false;
  std::memset(staging_->data(), 0, sizeof(Fault));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto [buffer, offset, bytes] = inputs_[i];
    const int64_t width = subgraph_.device_width(buffer);
    change_width(inputs[i].data, subgraph_.width(buffer), staging_->data() + offset, width, bytes / width);
  }
  if (!commands_->run(timeout_ms_, status)) return false;
  Fault fault;
  std::memcpy(&fault, staging_->data(), sizeof(fault));
  if (fault.kind != Fault::kNone) return report(fault, status) || blame(method_, fault.label, status);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto [buffer, offset, bytes] = outputs_[i];
    const int64_t width = subgraph_.device_width(buffer);
    change_width(staging_->data() + offset, width, outputs[i].data, subgraph_.width(buffer), bytes / width);
  }
  return true;
}

bool Recording::report(const Fault& fault, Status& status) const {
  if (fault.kind == Fault::kDivisionByZero)
    return status.fail(FERRULE_INVALID_ARGUMENT, "an integer is divided by zero");
  if (fault.kind != Fault::kIndexOutOfRange) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "at these sizes it needs a longer loop than the driver of ",
                       Quoted{device_->physical().properties.deviceName},
                       " allows: put it on the CPU with --place");
  }
  status.fail(FERRULE_INVALID_ARGUMENT, "index ", fault.index, " is out of range: ");
  if (fault.extent == 0) return status.add("the axis is empty");
  return status.add("an axis of ", fault.extent, " takes ", -fault.extent, " to ", fault.extent - 1);
}

}  // namespace ferrule::vulkan
