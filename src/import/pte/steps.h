#pragma once

#include "import/pte/memory.h"

namespace ferrule::pte {

/// Builds an instruction other than a jump. Messages do not name it.
void build_step(ir::Builder& builder, Container& container, const Method& method, const Instruction& step,
                Memory& memory);

/// Fails unless the slot holds an integer.
Size integer_in(const Memory& memory, SlotId id);

}  // namespace ferrule::pte
