// An instance's making, and the course of a call.
#include "runtime/instance.h"

#include <algorithm>
#include <cstring>

#include "base/strided_copy.h"
#include "base/user_limits.h"
#include "platform/float_mode.h"

namespace ferrule {
namespace {

bool is_aligned(const void* data, const fb::Port& port) {
  return reinterpret_cast<uintptr_t>(data) % size_of(DType{port.dtype()}) == 0;
}

bool overlap(const void* a, int64_t a_bytes, const void* b, int64_t b_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(a);
  const auto second = reinterpret_cast<uintptr_t>(b);
  return first < second + static_cast<uintptr_t>(b_bytes) && second < first + static_cast<uintptr_t>(a_bytes);
}

bool has_room(const ferrule_buffer& buffer, const fb::Port& port, int64_t bytes, Status& status) {
  return buffer.bytes >= static_cast<uint64_t>(bytes) ||
         status.fail(FERRULE_INVALID_ARGUMENT, "output ", Quoted{text(port.name())}, " takes ", bytes,
                     " bytes, but its buffer has ", buffer.bytes);
}

}  // namespace

bool InstanceCore::init(const ferrule_program& program, const ferrule_instance_options& options,
                        const Status* fallback_reason, Status& status) {
  if (!program.check_method(options.method, status)) return false;
  program_ = &program;
  method_index_ = options.method;
  method_ =
      options.packed != 0 ? program.packed_form(options.method, status) : &program.method(options.method);
  if (method_ == nullptr) return false;
  if (fallback_reason != nullptr) {
    method_ = method_->fallback();
    const std::string_view reason = fallback_reason->message();
    if (!fallback_reason_.allocate(allocator_, reason.size() + 1, status)) return false;
    std::copy(reason.begin(), reason.end(), fallback_reason_.begin());
  }
  const bool keeps_denormals = options.keep_denormals != 0 || method_->needs_denormals();
  float_mode_ = keeps_denormals ? platform::FloatMode::kStandard : platform::FloatMode::kFlushing;
  if (!borrow_or_make(program, options, status)) return false;
  // Delegates that are given the same arena never run at the same time, and so can share what they hold.
  ferrule_instance_options for_delegates = options;
  for_delegates.arena = arena_;
  for_delegates.pool = pool_;
  for_delegates.keep_denormals = keeps_denormals ? 1 : 0;
  Hold hold;
  return take(hold, true, status) && sizes_.init(*method_, allocator_, status) &&
         signature_.init(*method_, allocator_, status) &&
         buffers_.init(program.file(), *method_, sizes_, *arena_, status) &&
         executor_.init(program, *method_, for_delegates, pool_, status) &&
         input_bytes_.allocate(allocator_, method_->inputs()->size(), status) &&
         outputs_.allocate(allocator_, method_->outputs()->size(), status) && init_states(status) &&
         reserve_bounds(status) && check_outputs(true, status);
}

bool InstanceCore::check_outputs(bool only_fixed, Status& status) {
  if constexpr (platform::kIsBareMetal) return true;
  const auto is_open = [&](int size) {
    return only_fixed ? sizes_.formula(size).op() != fb::SizeOp::Constant : sizes_.is_late(size);
  };
  for (const fb::Port* port : *method_->outputs()) {
    if (std::any_of(port->shape()->begin(), port->shape()->end(), is_open)) continue;
    auto bytes = static_cast<int64_t>(size_of(DType{port->dtype()}));
    for (const int size : *port->shape()) bytes = saturating_mul(bytes, sizes_[size]);
    if (bytes < 0 || static_cast<uint64_t>(bytes) <= program_->most_memory()) continue;
    status.fail(FERRULE_OUT_OF_MEMORY, "out of memory: output ", Quoted{text(port->name())}, " would take ",
                bytes, " bytes");
    return name_limit(&ferrule_limits::memory_bytes, program_->most_memory(), status);
  }
  return true;
}

bool InstanceCore::borrow_or_make(const ferrule_program& program, const ferrule_instance_options& options,
                                  Status& status) {
  if (options.pool == nullptr && options.threads > 1) {
    own_pool_.reset(create<ferrule_thread_pool>(allocator_, status));
    if (own_pool_ == nullptr || !own_pool_->start(options.threads, status)) return false;
  }
  if (options.arena == nullptr) {
    own_arena_.reset(create<ferrule_arena>(allocator_, status));
    if (own_arena_ == nullptr) return false;
  }
  if (options.state == nullptr) {
    own_state_.reset(create<ferrule_state>(allocator_, status));
    if (own_state_ == nullptr || !own_state_->init(program, status)) return false;
  }
  pool_ = options.pool != nullptr ? options.pool : own_pool_.get();
  arena_ = options.arena != nullptr ? options.arena : own_arena_.get();
  state_ = options.state != nullptr ? options.state : own_state_.get();
  return state_->program() == &program ||
         status.fail(FERRULE_INVALID_ARGUMENT, "the state was made for another program");
}

bool InstanceCore::reserve_bounds(Status& status) {
  if (!signature_.is_bounded()) return true;
  const bool has_all_bounds = executor_.want_bounds();
  if (!buffers_.grow(Buffers::kNothingAlive, status))
    return status.add(", which the program needs at its upper bounds");
  buffers_.release_old_block();
  arena_->last_user = nullptr;
  is_real_time_ =
      has_all_bounds && (pool_ == nullptr || pool_->threads() == 1) && executor_.delegates().empty();
  if (is_real_time_ && program_->paging() == FERRULE_TOUCH_PAGES) touch_pages();
  return true;
}

void InstanceCore::touch_pages() {
  touch_code();
  program_->touch_weights();
  executor_.touch_plans();
  touch_for_writing(arena_->block);
  for (const State& state : states_) state.slot->touch();
}

bool InstanceCore::take(Hold& hold, bool with_arena, Status& status) {
  return hold.instance.take(in_use_, "instance", status) &&
         (own_arena_ != nullptr || !with_arena || hold.arena.take(arena_->in_use, "arena", status)) &&
         (own_state_ != nullptr || hold.state.take(state_->in_use, "state", status));
}

bool InstanceCore::run(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> buffers,
                       Status& status) {
  Hold hold;
  if (!take(hold, true, status)) return false;
  const platform::FloatMode mode(float_mode_);
  executor_.stop().begin();
  const bool succeeded = begin_call(inputs, status) && place_inputs(inputs, status) &&
                         place_outputs(inputs, buffers, status) && place_states(status) &&
                         executor_.run(status) && collect_states(status) &&
                         measure_outputs(buffers, status) && executor_.commit(status);
  executor_.stop().end();
  if (succeeded) deliver_outputs(buffers);
  settle_states(succeeded);
  buffers_.release_old_block();
  arena_->last_user = this;
  known_ = succeeded ? Outputs::kValues : Outputs::kNone;
  return succeeded;
}

bool InstanceCore::prepare(std::span<const ferrule_tensor> inputs, Status& status) {
  Hold hold;
  if (!take(hold, true, status)) return false;
  const platform::FloatMode mode(float_mode_);
  const bool succeeded = begin_call(inputs, status) && check_outputs(false, status);
  buffers_.release_old_block();
  arena_->last_user = this;
  known_ = succeeded ? Outputs::kShapes : Outputs::kNone;
  for (uint32_t i = 0; succeeded && i < outputs_.size(); ++i) {
    int64_t* extent = outputs_[i].shape;
    for (const int size : *method_->outputs()->Get(i)->shape())
      *extent++ = sizes_.is_late(size) ? -1 : sizes_[size];
    outputs_[i].data = nullptr;
  }
  return succeeded;
}

bool InstanceCore::begin_call(std::span<const ferrule_tensor> inputs, Status& status) {
  if (inputs.size() != input_bytes_.size()) {
    status.fail(FERRULE_INVALID_ARGUMENT, "the method takes ", input_bytes_.size(), " inputs, but got ",
                inputs.size());
    for (uint32_t i = 0; i < input_bytes_.size(); ++i)
      status.add(i == 0 ? ": it takes " : ", ", Quoted{text(method_->inputs()->Get(i)->name())});
    return false;
  }
  signature_.begin();
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    if (!signature_.bind("input", *method_->inputs()->Get(i), inputs[i], status)) return false;
  }
  if (!bind_states(status)) return false;
  int64_t shape[kMaxRank];
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    if (!signature_.measure(*method_->inputs()->Get(i), shape, input_bytes_[i], status)) return false;
  }
  for (uint32_t i = 0; i < inputs.size(); ++i)
    buffers_.want(method_->inputs()->Get(i)->buffer(), input_bytes_[i]);
  buffers_.follow_arena();
  return executor_.prepare_first(status);
}

bool InstanceCore::place_inputs(std::span<const ferrule_tensor> inputs, Status& status) {
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    const fb::Port& port = *method_->inputs()->Get(i);
    const ferrule_tensor& input = inputs[i];
    buffers_.redirect(port.buffer(), nullptr);
    if (input_bytes_[i] == 0) continue;
    if (input.data == nullptr)
      return status.fail(FERRULE_INVALID_ARGUMENT, "input ", Quoted{text(port.name())}, " has no data");
    const bool is_in_arena = buffers_.holds(input.data);
    if (is_in_arena && arena_->last_user != this) {
      return status.fail(
          FERRULE_INVALID_ARGUMENT, "input ", Quoted{text(port.name())},
          " is another instance's output in the arena that they share: give that output a buffer");
    }
    const std::span<const int64_t> shape(input.shape, input.rank);
    const size_t element = size_of(DType{port.dtype()});
    if (!is_in_arena && is_aligned(input.data, port) && is_row_major(shape, input.byte_strides, element)) {
      buffers_.redirect(port.buffer(), input.data);
    } else {
      copy_to_row_major(input.data, shape, input.byte_strides, element, buffers_.address(port.buffer()));
    }
  }
  return true;
}

bool InstanceCore::place_outputs(std::span<const ferrule_tensor> inputs,
                                 std::span<const ferrule_buffer> buffers, Status& status) {
  if (!buffers.empty() && buffers.size() != outputs_.size()) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "the method has ", outputs_.size(), " outputs, but got ",
                       buffers.size(), " buffers");
  }
  for (uint32_t i = 0; i < outputs_.size(); ++i) {
    const fb::Port& port = *method_->outputs()->Get(i);
    buffers_.redirect(port.buffer(), nullptr);
    if (buffers.empty() || buffers[i].data == nullptr) continue;
    const ferrule_buffer& buffer = buffers[i];
    if (buffers_.holds(buffer.data)) {
      return status.fail(FERRULE_INVALID_ARGUMENT, "the buffer for output ", Quoted{text(port.name())},
                         " lies in the instance's own arena");
    }
    const auto room = static_cast<int64_t>(std::min<uint64_t>(buffer.bytes, kMaxElements));
    for (uint32_t other = 0; other < i; ++other) {
      if (buffers[other].data == nullptr || room == 0 ||
          !overlap(buffer.data, room, buffers[other].data, outputs_[other].bytes))
        continue;
      return status.fail(FERRULE_INVALID_ARGUMENT, "the buffer for output ", Quoted{text(port.name())},
                         " overlaps another output's");
    }
    outputs_[i].bytes = room;
    if (sizes_.is_late(bytes_of(port))) continue;
    const int64_t bytes = sizes_[bytes_of(port)];
    if (!has_room(buffer, port, bytes, status)) return false;
    bool is_usable = is_aligned(buffer.data, port);
    for (size_t j = 0; j < inputs.size(); ++j)
      is_usable = is_usable && !overlap(buffer.data, bytes, inputs[j].data, input_bytes_[j]);
    if (is_usable) buffers_.redirect(port.buffer(), buffer.data);
  }
  return true;
}

bool InstanceCore::measure_result(const fb::Port& port, Result& result, Status& status) {
  if (!signature_.measure(port, result.shape, result.bytes, status)) return false;
  buffers_.want(port.buffer(), result.bytes);
  return buffers_.grow(executor_.end_time(), status);
}

bool InstanceCore::measure_outputs(std::span<const ferrule_buffer> buffers, Status& status) {
  for (uint32_t i = 0; i < outputs_.size(); ++i) {
    const fb::Port& port = *method_->outputs()->Get(i);
    if (!measure_result(port, outputs_[i], status)) return false;
    if (!buffers.empty() && buffers[i].data != nullptr &&
        !has_room(buffers[i], port, outputs_[i].bytes, status))
      return false;
  }
  return true;
}

void InstanceCore::deliver_outputs(std::span<const ferrule_buffer> buffers) {
  for (uint32_t i = 0; i < outputs_.size(); ++i) {
    Result& output = outputs_[i];
    output.data = buffers_.address(method_->outputs()->Get(i)->buffer());
    if (buffers.empty() || buffers[i].data == nullptr || buffers[i].data == output.data) continue;
    output.data = std::memcpy(buffers[i].data, output.data, static_cast<size_t>(output.bytes));
  }
}

bool InstanceCore::output(size_t index, ferrule_tensor& output, Status& status) {
  Hold hold;
  if (!take(hold, true, status)) return false;
  if (index >= outputs_.size())
    return status.fail(FERRULE_INVALID_ARGUMENT, "there is no output ", index, ": the method has ",
                       outputs_.size());
  if (known_ == Outputs::kNone)
    return status.fail(FERRULE_INVALID_ARGUMENT, "there are no outputs until a call succeeds");
  if (known_ == Outputs::kValues && arena_->last_user != this) {
    return status.fail(FERRULE_INVALID_ARGUMENT,
                       "the outputs are gone: another instance has since used the arena");
  }
  const fb::Port& port = *method_->outputs()->Get(static_cast<uint32_t>(index));
  output = {outputs_[index].data, static_cast<ferrule_dtype>(port.dtype()), port.shape()->size(),
            outputs_[index].shape, nullptr};
  return true;
}

bool InstanceCore::observe(ferrule_step_observer observer, void* context, Status& status) {
  Hold hold;
  if (!take(hold, false, status)) return false;
  executor_.observe(observer, context);
  return true;
}

}  // namespace ferrule
