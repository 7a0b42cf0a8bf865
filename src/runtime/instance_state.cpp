// An instance's state: its part in a call, and reading, setting and resetting it.
#include <algorithm>
#include <cstring>

#include "base/strided_copy.h"
#include "runtime/instance.h"

namespace ferrule {
namespace {

ferrule_tensor view_of(const StateSlot& slot) {
  return {slot.current.data(), static_cast<ferrule_dtype>(slot.port->dtype()), slot.port->shape()->size(),
          slot.shape, nullptr};
}

}  // namespace

bool InstanceCore::init_states(Status& status) {
  if (!states_.allocate(allocator_, method_->states()->size(), status)) return false;
  for (uint32_t i = 0; i < states_.size(); ++i) {
    State& state = states_[i];
    state.stored = method_->states()->Get(i);
    if (state.stored->delegate() >= 0) continue;
    state.slot = state_->find(text(state.stored->current()->name()));
    for (const fb::Port* port : {state.stored->current(), state.stored->next()}) {
      const int64_t most = sizes_.formula(at(method_->buffers(), port->buffer())->bytes()).max();
      if (most == kInt64Max) continue;
      if (!state_->reserve(state.slot->current, most, status) ||
          !state_->reserve(state.slot->spare, most, status))
        return false;
    }
  }
  return true;
}

bool InstanceCore::bind_states(Status& status) {
  for (const State& state : states_) {
    if (state.is_lost) {
      return status.fail(FERRULE_BACKEND_FAULT, "a failed call has left the state ",
                         Quoted{text(state.stored->current()->name())}, " unknown: reset it or set it");
    }
    if (state.slot == nullptr || state.slot->is_reset) continue;
    if (!signature_.bind("state", *state.stored->current(), view_of(*state.slot), status))
      return status.add("; reset the state to start anew");
  }
  for (const State& state : states_) {
    if (state.slot != nullptr && state.slot->is_reset) signature_.bind_initial(*state.stored->current());
  }
  return true;
}

bool InstanceCore::fill_with_zeros(State& state, Status& status) {
  int64_t bytes = 0;
  if (!signature_.measure(*state.stored->current(), state.slot->shape, bytes, status)) return false;
  if (!state.slot->is_reset) return true;
  if (!state_->reserve(state.slot->current, bytes, status)) return false;
  std::memset(state.slot->current.data(), 0, static_cast<size_t>(bytes));
  return true;
}

bool InstanceCore::place_states(Status& status) {
  for (State& state : states_) {
    if (state.slot == nullptr) continue;
    const fb::Port& next = *state.stored->next();
    if (!fill_with_zeros(state, status)) return false;
    if (!is_late(next) &&
        !state_->reserve(state.slot->spare, sizes_[at(method_->buffers(), next.buffer())->bytes()], status))
      return false;
  }
  for (const State& state : states_) {
    if (state.slot == nullptr) continue;
    const fb::Port& next = *state.stored->next();
    buffers_.redirect(state.stored->current()->buffer(), state.slot->current.data());
    buffers_.redirect(next.buffer(), is_late(next) ? nullptr : state.slot->spare.data());
  }
  return true;
}

bool InstanceCore::collect_states(Status& status) {
  for (State& state : states_) {
    if (state.slot == nullptr) continue;
    const fb::Port& next = *state.stored->next();
    if (!measure_result(next, state.next, status)) return false;
    if (!is_late(next)) continue;
    if (!state_->reserve(state.slot->spare, state.next.bytes, status)) return false;
    std::memcpy(state.slot->spare.data(), buffers_.address(next.buffer()),
                static_cast<size_t>(state.next.bytes));
  }
  return true;
}

void InstanceCore::settle_states(bool succeeded) {
  int index = 0;
  for (Delegate& delegate : executor_.delegates()) {
    if (delegate.take_has_run() && !succeeded) {
      for (State& state : states_) state.is_lost = state.is_lost || state.stored->delegate() == index;
    }
    ++index;
  }
  for (const State& state : states_) {
    if (!succeeded || state.slot == nullptr) continue;
    state.slot->current.swap(state.slot->spare);
    std::copy_n(state.next.shape, state.stored->next()->shape()->size(), state.slot->shape);
    state.slot->is_reset = false;
  }
}

bool InstanceCore::find_state(size_t index, State*& state, Status& status) {
  if (index >= states_.size())
    return status.fail(FERRULE_INVALID_ARGUMENT, "there is no state ", index, ": the method has ",
                       states_.size());
  state = &states_[index];
  return true;
}

bool InstanceCore::get_state(size_t index, ferrule_tensor& value, Status& status) {
  Hold hold;
  State* state = nullptr;
  if (!take(hold, false, status) || !find_state(index, state, status)) return false;
  if (state->slot == nullptr) {
    const Delegate& delegate = executor_.delegates()[static_cast<size_t>(state->stored->delegate())];
    return delegate.backend()->get_state(static_cast<size_t>(state->stored->slot()), value, status);
  }
  if (state->slot->is_reset) {
    signature_.begin();
    for (const fb::Port* input : *method_->inputs()) signature_.bind_initial(*input);
    signature_.bind_initial(*state->stored->current());
    if (!fill_with_zeros(*state, status)) return false;
  }
  value = view_of(*state->slot);
  return true;
}

bool InstanceCore::set_state(size_t index, const ferrule_tensor& value, Status& status) {
  Hold hold;
  State* state = nullptr;
  if (!take(hold, false, status) || !find_state(index, state, status)) return false;
  const fb::Port& port = *state->stored->current();
  Result& given = state->next;
  signature_.begin();
  if (!signature_.bind("state", port, value, status) ||
      !signature_.measure(port, given.shape, given.bytes, status))
    return false;
  if (value.data == nullptr && given.bytes > 0)
    return status.fail(FERRULE_INVALID_ARGUMENT, "state ", Quoted{text(port.name())}, " has no data");

  if (state->slot == nullptr) {
    const Delegate& delegate = executor_.delegates()[static_cast<size_t>(state->stored->delegate())];
    if (!delegate.backend()->set_state(static_cast<size_t>(state->stored->slot()), value, status))
      return false;
    state->is_lost = false;
    return true;
  }
  // Through the spare buffer, since the value may be a view of the current one.
  StateSlot& slot = *state->slot;
  if (!state_->reserve(slot.spare, given.bytes, status)) return false;
  copy_to_row_major(value.data, {given.shape, value.rank}, value.byte_strides, size_of(DType{port.dtype()}),
                    slot.spare.data());
  slot.current.swap(slot.spare);
  std::copy_n(given.shape, value.rank, slot.shape);
  slot.is_reset = false;
  return true;
}

bool InstanceCore::reset(Status& status) {
  Hold hold;
  if (!take(hold, false, status)) return false;
  for (const Delegate& delegate : executor_.delegates()) {
    if (!delegate.backend()->reset(status)) return false;
  }
  for (State& state : states_) {
    state.is_lost = false;
    if (state.slot != nullptr) state.slot->is_reset = true;
  }
  return true;
}

}  // namespace ferrule
