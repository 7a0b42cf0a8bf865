// An instance's state: its part in a call, and reading, setting and resetting it.
#include <algorithm>
#include <cstring>

#include "runtime/instance.h"

namespace ferrule {

bool InstanceCore::init_states(Status& status) {
  // Callers number the states as the method does, even where its fallback runs.
  const auto* listed = program_->method(method_index_).states();
  if (!states_.allocate(allocator_, listed->size(), status)) return false;
  for (uint32_t i = 0; i < states_.size(); ++i) {
    State& state = states_[i];
    state.stored = listed->Get(i);
    if (listed != method_->states()) {
      state.stored = *std::ranges::find_if(*method_->states(), [&](const fb::State* each) {
        return text(each->current()->name()) == text(listed->Get(i)->current()->name());
      });
    }
    if (state.stored->delegate() >= 0) continue;
    state.slot = state_->find(text(state.stored->current()->name()));
    if (std::any_of(states_.begin(), &state, [&](const State& other) { return other.slot == state.slot; }))
      return damaged(status, "two states have one name");
    const int64_t current = sizes_.formula(bytes_of(*state.stored->current())).max();
    const int64_t next = sizes_.formula(bytes_of(*state.stored->next())).max();
    if (current == kInt64Max || next == kInt64Max) continue;
    const int64_t larger = std::max(current, next);
    const StateSlot::Room room{slides(state) ? StateSlot::sliding_bytes(larger) : larger, larger};
    if (!state.slot->reserve(room, status) || (program_->method_count() > 1 && !state.slot->equalise(status)))
      return status.add(", which the state ", Quoted{text(state.stored->current()->name())},
                        " needs at its upper bounds");
  }
  return true;
}

bool InstanceCore::slides(const State& state) const {
  if (state.stored->update() != fb::StateUpdate::Append) return false;
  const fb::Size& dropped = sizes_.formula(state.stored->dropped());
  return dropped.op() != fb::SizeOp::Constant || dropped.min() != 0;
}

bool InstanceCore::refuse_if_lost(const State& state, Status& status) {
  return !state.is_lost ||
         status.fail(FERRULE_BACKEND_FAULT, "a failed call has left the state ",
                     Quoted{text(state.stored->current()->name())}, " unknown: reset it or set it");
}

bool InstanceCore::bind_states(Status& status) {
  for (const State& state : states_) {
    if (!refuse_if_lost(state, status)) return false;
    if (state.slot == nullptr || state.slot->is_reset()) continue;
    const fb::Port& port = *state.stored->current();
    const std::span<const int64_t> shape = state.slot->shape();
    const ferrule_tensor value{nullptr, static_cast<ferrule_dtype>(port.dtype()), shape.size(), shape.data(),
                               nullptr};
    if (!signature_.bind("state", port, value, status)) return status.add("; reset the state to start anew");
  }
  for (const State& state : states_) {
    if (state.slot != nullptr && state.slot->is_reset()) signature_.bind_initial(*state.stored->current());
  }
  return true;
}

bool InstanceCore::fill_if_reset(State& state, Status& status) {
  const fb::Port& port = *state.stored->current();
  int64_t shape[kMaxRank];
  int64_t bytes = 0;
  if (!signature_.measure(port, shape, bytes, status)) return false;
  if (!state.slot->is_reset()) return true;
  cpu::Operand initial;
  ferrule_tensor value{nullptr, static_cast<ferrule_dtype>(port.dtype()), port.shape()->size(), shape,
                       initial.strides};
  if (const int tensor = state.stored->initial(); tensor >= 0) {
    int64_t byte_offset = 0;
    if (!buffers_.resolve(tensor, initial, byte_offset, status)) return false;
    for (int64_t& stride : initial.strides) stride *= static_cast<int64_t>(size_of(initial.dtype));
    value.data = buffers_.address(at(method_->tensors(), tensor)->buffer()) + byte_offset;
  }
  return state.slot->fill(value, bytes, state.stored->order(), status);
}

bool InstanceCore::place_state(State& state, Status& status) {
  const fb::Port& next = *state.stored->next();
  if (!fill_if_reset(state, status)) return false;
  StateSlot& slot = *state.slot;
  const bool is_in_arena = at(method_->buffers(), next.buffer())->kind() == fb::BufferKind::LateState;
  const int64_t room = is_in_arena ? 0 : sizes_[bytes_of(next)];
  std::byte* place = nullptr;
  if (state.stored->update() == fb::StateUpdate::Swap) {
    place = slot.begin_swap(room, status);
  } else if (room < slot.bytes() ||
             room > (state.stored->update() == fb::StateUpdate::Append ? kMaxElements : slot.bytes())) {
    return damaged(status, "a state does not fit the buffer of its next value");
  } else if (state.stored->update() == fb::StateUpdate::Append) {
    place = slot.begin_append(room, slides(state), state.stored->order(), status);
  } else {
    place = slot.begin_patch(status);
  }
  buffers_.redirect(state.stored->current()->buffer(), slot.current());
  buffers_.redirect(next.buffer(), is_in_arena ? nullptr : place);
  return place != nullptr;
}

bool InstanceCore::place_states(Status& status) {
  return std::ranges::all_of(
      states_, [&](State& state) { return state.slot == nullptr || place_state(state, status); });
}

bool InstanceCore::collect_state(State& state, Status& status) {
  const fb::Port& next = *state.stored->next();
  if (state.stored->update() == fb::StateUpdate::Append) {
    const int64_t dropped = sizes_[state.stored->dropped()];
    if (!signature_.measure_shape(next, state.next.shape, state.next.bytes, status)) return false;
    return (dropped >= 0 && dropped <= sizes_[bytes_of(next)] - state.next.bytes &&
            dropped % static_cast<int64_t>(size_of(DType{next.dtype()})) == 0) ||
           damaged(status, "a state's next value lies outside its buffer");
  }
  if (at(method_->buffers(), next.buffer())->kind() != fb::BufferKind::LateState)
    return signature_.measure(next, state.next.shape, state.next.bytes, status);
  if (!measure_result(next, state.next, status)) return false;
  std::byte* const place = state.slot->begin_swap(state.next.bytes, status);
  if (place != nullptr) std::copy_n(buffers_.address(next.buffer()), state.next.bytes, place);
  return place != nullptr;
}

bool InstanceCore::collect_states(Status& status) {
  return std::ranges::all_of(
      states_, [&](State& state) { return state.slot == nullptr || collect_state(state, status); });
}

void InstanceCore::settle_states(bool succeeded) {
  int index = 0;
  for (Delegate& delegate : executor_.delegates()) {
    if (delegate.take_has_run() && !succeeded) {
      for (State& state : states_) state.is_lost = state.is_lost || state.stored->delegate() == index;
    }
    ++index;
  }
  for (State& state : states_) {
    state.has_value = state.has_value || succeeded;
    if (!succeeded || state.slot == nullptr) continue;
    switch (state.stored->update()) {
      case fb::StateUpdate::Swap:
        state.slot->end_swap(state.next.shape, state.next.bytes);
        break;
      case fb::StateUpdate::Append:
        state.slot->end_append(sizes_[bytes_of(*state.stored->next())], sizes_[state.stored->dropped()],
                               state.next.shape, state.next.bytes);
        break;
      case fb::StateUpdate::Patch:
        state.slot->end_patch();
        break;
    }
  }
}

bool InstanceCore::find_state(size_t index, State*& state, Status& status) {
  if (index >= states_.size())
    return status.fail(FERRULE_INVALID_ARGUMENT, "there is no state ", index, ": the method has ",
                       states_.size());
  state = &states_[index];
  return true;
}

DelegateInstance& InstanceCore::holder_of(const State& state) const {
  return *executor_.delegates()[static_cast<size_t>(state.stored->delegate())].backend();
}

bool InstanceCore::get_state(size_t index, ferrule_tensor& value, Status& status) {
  Hold hold;
  State* state = nullptr;
  if (!take(hold, false, status) || !find_state(index, state, status)) return false;
  if (state->slot == nullptr) {
    return refuse_if_lost(*state, status) &&
           holder_of(*state).get_state(static_cast<size_t>(state->stored->slot()), value, status);
  }
  if (state->slot->is_reset()) {
    signature_.begin();
    for (const fb::Port* input : *method_->inputs()) signature_.bind_initial(*input);
    signature_.bind_initial(*state->stored->current());
    if (!fill_if_reset(*state, status)) return false;
  }
  return state->slot->get(value, status);
}

bool InstanceCore::check_state(State& state, const ferrule_tensor& value, Status& status) {
  const fb::Port& port = *state.stored->current();
  signature_.begin();
  return signature_.bind("state", port, value, status) &&
         signature_.measure(port, state.next.shape, state.next.bytes, status);
}

bool InstanceCore::write_state(State& state, const ferrule_tensor& value, Status& status) {
  if (state.slot != nullptr) return state.slot->set(value, state.next.bytes, state.stored->order(), status);
  if (!holder_of(state).set_state(static_cast<size_t>(state.stored->slot()), value, status)) {
    state.is_lost = state.is_lost || status.code() != FERRULE_INVALID_ARGUMENT;
    return false;
  }
  state.is_lost = false;
  state.has_value = true;
  return true;
}

bool InstanceCore::set_state(size_t index, const ferrule_tensor& value, Status& status) {
  Hold hold;
  State* state = nullptr;
  if (!take(hold, false, status) || !find_state(index, state, status) || !check_state(*state, value, status))
    return false;
  if (value.data == nullptr && state->next.bytes > 0) {
    return status.fail(FERRULE_INVALID_ARGUMENT, "state ", Quoted{text(state->stored->current()->name())},
                       " has no data");
  }
  return write_state(*state, value, status);
}

bool InstanceCore::reset_delegates(Status& status) {
  const std::span<Delegate> delegates = executor_.delegates();
  const bool succeeded =
      std::ranges::all_of(delegates, [&](const Delegate& each) { return each.backend()->reset(status); });
  for (State& state : states_) {
    state.is_lost = state.slot == nullptr && !succeeded;
    state.has_value = false;
  }
  return succeeded;
}

bool InstanceCore::reset(Status& status) {
  Hold hold;
  if (!take(hold, false, status) || !reset_delegates(status)) return false;
  for (const State& state : states_) {
    if (state.slot != nullptr) state.slot->reset();
  }
  return true;
}

}  // namespace ferrule
