// What an Executor does on each call.
#include "runtime/executor.h"

#include <algorithm>
#include <cstring>

#include "base/user_limits.h"
#include "format/calls.h"
#include "platform/platform.h"
#include "runtime/step_errors.h"

namespace ferrule {

int Executor::end_time() const {
  return 1 + (method_->commit() >= 0 ? at(method_->segments(), method_->commit())->first_step()
                                     : static_cast<int>(steps_.size()));
}

bool Executor::run_from(int first_segment, Stop* stop, Status& status) {
  uint64_t trips = 0;
  for (int next = first_segment; next >= 0;) {
    Segment& segment = segments_[static_cast<size_t>(next)];
    const fb::Segment& stored = *at(method_->segments(), next);
    if (!prepare(static_cast<size_t>(next), stored.first_step() + 1, status)) return false;
    point_operands(segment);
    if (!execute(segment, stop, status) || !bind_dimensions(stored, status)) return false;
    Bool holds(true);
    if (stored.condition() >= 0 &&
        !read_scalar(stored.condition(), static_cast<int>(segment.end_step) + 1, &holds, status))
      return false;
    const int current = std::exchange(next, holds ? stored.next() : stored.otherwise());
    if (next >= 0 && next < current && !count_trip(trips, segment, status)) return false;
  }
  return true;
}

bool Executor::count_trip(uint64_t& trips, const Segment& segment, Status& status) const {
  if (++trips <= program_->most_loop_trips()) return true;
  status.fail(FERRULE_PAST_LIMIT, "the call's loops have made ", trips, " trips");
  if constexpr (platform::kIsBareMetal) return status.add(", past the limit loop_trips");
  name_limit(&ferrule_limits::loop_trips, program_->most_loop_trips(), status);
  return segment.end_step > segment.first_step && blame(segment.end_step - 1, status);
}

bool Executor::goes_on_after(uint32_t work, Stop* stop, Status& status) {
  work_since_poll_ += work;
  if (work_since_poll_ < kWorkBetweenPolls) return true;
  work_since_poll_ = 0;
  return stop == nullptr || !stop->poll() || fail_as_cancelled(status);
}

bool Executor::prepare(size_t index, int time, Status& status) {
  Segment& segment = segments_[index];
  if (segment.prepared_at == 0 || sizes_.changed_since(segment.prepared_at, segment.dimensions)) {
    segment.prepared_at = 0;
    segment.generation = 0;
    bool is_sound = true;
    for (const fb::Check* check : *at(method_->segments(), static_cast<int64_t>(index))->checks())
      is_sound = is_sound && passes_check(*check, sizes_, status);
    segment.work = kLeastWork;
    for (size_t step = segment.first_step; is_sound && step < segment.end_step; ++step) {
      is_sound = prepare_step(step, status) || blame(step, status);
      segment.work = std::min(segment.work + steps_[step].work, kWorkBetweenPolls);
    }
    if (!is_sound) {
      buffers_.cancel_growth();
      return false;
    }
  }
  if (!buffers_.grow(time, status)) return false;
  segment.prepared_at = sizes_.now();
  return true;
}

cpu::StepSetup Executor::setup(const fb::Step& step) const {
  const size_t inputs = step.inputs()->size();
  return {step.kernel(),
          {operands_.data(), inputs},
          {operands_.data() + inputs, step.outputs()->size()},
          {values_.data(), step.sizes()->size()},
          program_->isa(),
          pool_ != nullptr ? pool_->threads() : 1,
          program_->core(),
          platform::kIsBareMetal ? cpu::Derived() : program_->derived_weights().find(step)};
}

bool Executor::prepare_step(size_t index, Status& status) {
  const fb::Step& stored = *at(method_->steps(), static_cast<int64_t>(index));
  Step& step = steps_[index];
  Slot* slot = slots_.data() + (step.data - data_.data());
  cpu::Operand* operand = operands_.begin();
  int64_t work = kLeastWork;
  for (const auto* tensors : {stored.inputs(), stored.outputs()}) {
    for (const int tensor : *tensors) {
      if (tensor < 0) *operand = {};
      if (tensor >= 0 && !buffers_.resolve(tensor, *operand, slot->byte_offset, status)) return false;
      work = std::min<int64_t>(work + operand->count(), kWorkBetweenPolls);
      ++operand;
      ++slot;
    }
  }
  step.work = static_cast<uint32_t>(work);
  int64_t* value = values_.begin();
  for (const int size : *stored.sizes()) *value++ = sizes_[size];

  const cpu::StepSetup step_setup = setup(stored);
  if (!platform::kIsBareMetal && step.work == kWorkBetweenPolls &&
      !check_repeats(stored.kernel_type(), step_setup, status))
    return false;
  if (const cpu::Kernel* kernel = cpu::find_kernel(stored.kernel_type())) {
    step.execute = cpu::prepare_step(*kernel, step_setup, step.plan, status);
    buffers_.want_scratch(cpu::scratch_bytes(*kernel, step_setup));
  } else {
    step.execute = static_cast<Delegate*>(step.plan)->prepare(stored, step_setup, status);
  }
  return step.execute != nullptr;
}

/// A view that repeats its elements takes no room, so nothing else would bound a step that walks all of one
/// and cannot be cancelled.
bool Executor::check_repeats(fb::Kernel type, const cpu::StepSetup& step, Status& status) const {
  constexpr uint64_t kBytesOfAMoment = uint64_t{1} << 30;
  const uint64_t most =
      std::max({program_->most_memory(), kBytesOfAMoment, uint64_t{program_->bytes().size()}});
  const auto fits = [&](const cpu::Operand& operand) {
    uint64_t bytes = static_cast<uint64_t>(operand.count()) * size_of(operand.dtype);
    // A product can be cancelled between the matrices of its batch.
    for (size_t axis = 0; type == fb::Kernel::MatMul && bytes > 0 && axis + 2 < operand.rank; ++axis)
      bytes /= static_cast<uint64_t>(operand.shape[axis]);
    if (bytes <= most) return true;
    status.fail(FERRULE_OUT_OF_MEMORY, "out of memory: a tensor would take ", bytes, " bytes");
    return name_limit(&ferrule_limits::memory_bytes, program_->most_memory(), status);
  };
  // Gather and Scatter visit only what their indices name, and attention can be cancelled between its
  // queries.
  const auto inputs = step.inputs.subspan(type == fb::Kernel::Gather && !step.inputs.empty() ? 1 : 0);
  return (type == fb::Kernel::Attention || std::ranges::all_of(inputs, fits)) &&
         (type == fb::Kernel::Scatter || std::ranges::all_of(step.outputs, fits));
}

void Executor::point_operands(Segment& segment) {
  const auto point = [this](size_t slot) {
    data_[slot] =
        slots_[slot].buffer >= 0 ? buffers_.address(slots_[slot].buffer) + slots_[slot].byte_offset : nullptr;
  };
  if (segment.generation != buffers_.generation()) {
    for (size_t slot = segment.first_slot; slot < segment.end_slot; ++slot) point(slot);
    segment.generation = buffers_.generation();
  } else {
    for (size_t i = segment.first_port_slot; i < segment.end_port_slot; ++i) point(port_slots_[i]);
  }
}

bool Executor::execute(const Segment& segment, Stop* stop, Status& status) {
  cpu::StepCall call{nullptr, buffers_.scratch(), pool_, &status};
  if (observer_ != nullptr || segment.work >= kWorkOfLongStep) return execute_watched(segment, stop, call);
  if (!goes_on_after(segment.work, stop, status)) return false;
  const Step* const end = steps_.data() + segment.end_step;
  for (const Step* step = steps_.data() + segment.first_step; step != end; ++step) {
    call.data = step->data;
    if (!step->execute(step->plan, call)) return blame(static_cast<size_t>(step - steps_.data()), status);
  }
  return true;
}

bool Executor::execute_watched(const Segment& segment, Stop* stop, cpu::StepCall& call) {
  for (size_t i = segment.first_step; i < segment.end_step; ++i) {
    const Step& step = steps_[i];
    if (!goes_on_after(step.work, stop, *call.status)) return false;
    call.data = step.data;
    call.stop = step.work >= kWorkOfLongStep ? stop : nullptr;
    if (!(observer_ != nullptr ? execute_observed(i, call) : step.execute(step.plan, call)))
      return blame(i, *call.status);
    // Its outputs may then be unfinished.
    if (call.stop != nullptr && stop->is_requested()) return fail_as_cancelled(*call.status);
  }
  return true;
}

bool Executor::execute_observed(size_t step, const cpu::StepCall& call) {
  const fb::Step& stored = *at(method_->steps(), static_cast<int64_t>(step));
  ferrule_step_event event{step, fb::EnumNameKernel(stored.kernel_type()), stored.origin()->c_str(),
                           sizes_[stored.flops()]};
  event.begin_ns = platform::now_ns();
  if (!steps_[step].execute(steps_[step].plan, call)) return false;
  event.end_ns = platform::now_ns();
  observer_(observer_context_, &event);
  return true;
}

bool Executor::blame(size_t step, Status& status) const {
  const fb::Step& stored = *at(method_->steps(), static_cast<int64_t>(step));
  if (const fb::Delegate* delegate = stored.kernel_as_Delegate()) {
    const flatbuffers::String* backend = method_->delegates()->Get(delegate->index())->backend();
    if (!platform::kIsBareMetal && names_operator(text(backend))) return blame_node(stored, status);
    return status.within("backend ", Quoted{text(backend)});
  }
  return blame_node(stored, status);
}

bool Executor::bind_dimensions(const fb::Segment& segment, Status& status) {
  int64_t* value = values_.begin();
  for (const fb::Binding* binding : *segment.bindings()) {
    if (binding->size() >= 0) {
      *value = sizes_[binding->size()];
    } else if (!read_scalar(binding->tensor(), segment.first_step() + segment.step_count() + 1, value,
                            status)) {
      return false;
    }
    const fb::Dimension& dimension = *at(method_->dimensions(), binding->dimension());
    if (*value < dimension.min() || *value > dimension.max()) {
      const bool is_low = *value < dimension.min();
      return status.fail(FERRULE_INVALID_ARGUMENT, "the size ", Quoted{text(dimension.name())}, " is ",
                         *value, ", but must be at ", is_low ? "least " : "most ",
                         is_low ? dimension.min() : dimension.max());
    }
    ++value;
  }
  value = values_.begin();
  for (const fb::Binding* binding : *segment.bindings()) sizes_.bind(binding->dimension(), *value++);
  return true;
}

bool Executor::read_scalar(int tensor, int time, void* value, Status& status) {
  cpu::Operand operand;
  int64_t byte_offset = 0;
  if (!buffers_.resolve(tensor, operand, byte_offset, status) || !buffers_.grow(time, status)) return false;
  std::memcpy(value, buffers_.address(at(method_->tensors(), tensor)->buffer()) + byte_offset,
              size_of(operand.dtype));
  return true;
}

}  // namespace ferrule
