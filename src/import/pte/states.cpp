#include "import/pte/states.h"

#include <algorithm>

#include "executorch/headers.h"
#include "import/pte/importer.h"
#include "import/pte/memory.h"

namespace ferrule::pte {
namespace {

std::string name_in_file(const Slot& slot) {
  return slot.tensor->extras() != nullptr ? text_of(slot.tensor->extras()->name()) : "";
}

bool overlap(const Slot& a, const Slot& b) {
  return a.cell.arena != 0 && a.cell.arena == b.cell.arena && a.cell.offset < b.cell.offset + b.bytes &&
         b.cell.offset < a.cell.offset + a.bytes;
}

/// The tensors of all methods in the shared arena, by cell. None unless it looks as ExecuTorch's planner
/// leaves it: the last arena, of one size everywhere, with a place for each buffer.
std::map<Cell, std::vector<Slot>> shared_tensors(const Container& container) {
  std::vector<const fb::Method*> sharers;
  Integers sizes;
  for (size_t i = 0; i < container.method_count(); ++i) {
    const Integers arenas = numbers_of(container.method(i).arena_sizes());
    if (arenas.size() <= kSharedArena) continue;
    if (arenas.size() > kSharedArena + 1 || (!sizes.empty() && sizes.back() != arenas.back())) return {};
    sizes = arenas;
    sharers.push_back(&container.method(i));
  }
  if (sharers.size() < 2) return {};
  std::map<Cell, std::vector<Slot>> tensors;
  for (const fb::Method* method : sharers) {
    for (const Slot& slot : read_slots(*method)) {
      if (slot.cell.arena == kSharedArena) tensors[slot.cell].push_back(slot);
    }
  }
  const Slot* previous = nullptr;
  for (const auto& [cell, slots] : tensors) {
    for (const Slot& slot : slots) {
      if (slot.is_dynamic || slot.bytes != slots[0].bytes ||
          (previous != nullptr && overlap(slot, *previous)))
        return {};
    }
    previous = slots.data();
  }
  return tensors;
}

size_t working_methods(const Container& container) {
  size_t count = 0;
  for (size_t i = 0; i < container.method_count(); ++i) count += instruction_count(container.method(i)) > 0;
  return count;
}

/// `views` are the tensors in its cell. The buffer itself is the first, and in every method has one shape.
State describe_state(Container& container, SlotId id, const Slot& buffer, const std::vector<Slot>& views) {
  State state{id};
  for (const Slot& view : views) {
    if (state.name.empty()) state.name = name_in_file(view);
    if (!state.initial && view.sizes == buffer.sizes && view.dtype == buffer.dtype)
      state.initial = stored_tensor(container, view);
  }
  return state;
}

}  // namespace

std::vector<State> find_states(Container& container, const Method& method, const Live& live,
                               const std::string& name) {
  std::map<Cell, std::vector<Slot>> shared = shared_tensors(container);
  std::map<Cell, std::vector<Slot>> views;
  std::vector<SlotId> buffers;
  for (SlotId id = 0; id < method.slots.size(); ++id) {
    const Slot& slot = method.slots[id];
    if (slot.tensor == nullptr || slot.bytes == 0 ||
        (!live.contains(slot.cell) && !shared.contains(slot.cell)))
      continue;
    if (views[slot.cell].empty()) buffers.push_back(id);
    views[slot.cell].push_back(slot);
  }

  std::vector<State> states;
  for (const SlotId id : buffers) {
    const Slot& buffer = method.slots[id];
    const std::vector<Slot>& own = views[buffer.cell];
    const bool is_unplanned = buffer.cell.arena == 0;
    if (std::ranges::any_of(own, &Slot::is_input)) continue;
    if (is_unplanned && !buffer.has_bytes() && name_in_file(buffer).empty())
      invalid_file("value {} is read before anything gives it memory", id);
    for (const Slot& other : method.slots) {
      if (other.cell != buffer.cell && (other.is_written || other.is_input) && overlap(other, buffer))
        unsupported("value {} is read before it is written, from memory that another tensor overlaps", id);
    }
    const auto sharing = shared.find(buffer.cell);
    State state = describe_state(container, id, buffer, sharing != shared.end() ? sharing->second : own);
    if (sharing != shared.end()) {
      if (state.name.empty())
        state.name = fmt::format("{}{}", kUnnamedSharedState, std::distance(shared.begin(), sharing));
    } else if (is_unplanned && !state.name.empty()) {
      // The caller gives it its memory, by name, for all methods.
    } else if (std::ranges::none_of(own, &Slot::is_written)) {
      state.name.clear();
    } else if (state.name.empty()) {
      state.name = fmt::format("{}.state_{}", name, states.size());
    } else if (working_methods(container) > 1) {
      state.name = name + "." + state.name;
    }
    states.push_back(std::move(state));
  }
  return states;
}

}  // namespace ferrule::pte
