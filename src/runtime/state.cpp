#include "runtime/state.h"

#include <algorithm>

using ferrule::StateSlot;
using ferrule::Status;

bool ferrule_state::init(const ferrule_program& program, Status& status) {
  program_ = &program;
  size_t most = 0;
  for (size_t i = 0; i < program.method_count(); ++i) most += program.method(i).states()->size();
  if (!slots_.allocate(allocator_, most, status)) return false;

  for (size_t i = 0; i < program.method_count(); ++i) {
    for (const ferrule::fb::State* state : *program.method(i).states()) {
      const ferrule::fb::Port& port = *state->current();
      StateSlot* slot = find(ferrule::text(port.name()));
      if (slot == nullptr) {
        slot = &slots_[count_++];
        slot->init(port, allocator_);
      }
      if (slot->port().dtype() != port.dtype() || slot->shape().size() != port.shape()->size()) {
        return ferrule::damaged(status, "two states of one name differ in type or rank");
      }
    }
  }
  return true;
}

StateSlot* ferrule_state::find(std::string_view name) const {
  StateSlot* const end = slots_.begin() + count_;
  StateSlot* const found = std::ranges::find_if(
      slots_.begin(), end, [&](const StateSlot& slot) { return ferrule::text(slot.port().name()) == name; });
  return found != end ? found : nullptr;
}
