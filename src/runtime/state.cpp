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
        slot->name = ferrule::text(port.name());
        slot->port = &port;
      }
      if (slot->port->dtype() != port.dtype() || slot->port->shape()->size() != port.shape()->size()) {
        return ferrule::damaged(status, "two states of one name differ in type or rank");
      }
    }
  }
  return true;
}

StateSlot* ferrule_state::find(std::string_view name) const {
  StateSlot* const end = slots_.begin() + count_;
  StateSlot* const found =
      std::find_if(slots_.begin(), end, [&](const StateSlot& slot) { return slot.name == name; });
  return found != end ? found : nullptr;
}

bool ferrule_state::reserve(ferrule::Bytes& buffer, int64_t bytes, Status& status) const {
  if (buffer.data() != nullptr && static_cast<uint64_t>(bytes) <= buffer.size()) return true;
  ferrule::Bytes larger;
  if (!larger.allocate(allocator_,
                       std::max<uint64_t>(static_cast<uint64_t>(bytes), buffer.size() + buffer.size() / 2),
                       status))
    return false;
  std::copy_n(buffer.data(), buffer.size(), larger.data());
  buffer = std::move(larger);
  return true;
}
