// The messages of a plan that fails, for whatever runs one.
#pragma once

#include "runtime/size_table.h"

namespace ferrule {

bool passes_check(const fb::Check& check, SizeTable& sizes, Status& status);

/// Puts the step's node in the source model before the message. Always false.
bool blame_node(const fb::Step& step, Status& status);

}  // namespace ferrule
