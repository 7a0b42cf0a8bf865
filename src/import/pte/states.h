// No flag marks a .pte file's state. It is the memory that a method reads before it writes it.
#pragma once

#include "import/pte/flow.h"

namespace ferrule::pte {

struct State {
  SlotId slot = kNoSlot;
  /// Empty if nothing can change it, so that it is a constant.
  std::string name;
  /// Without one it starts as zeros.
  std::optional<ir::Tensor> initial;
};

/// `live` is what the method reads first. Its `name` goes before those of the states that are its alone.
std::vector<State> find_states(Container& container, const Method& method, const Live& live,
                               const std::string& name);

}  // namespace ferrule::pte
