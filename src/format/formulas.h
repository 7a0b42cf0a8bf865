#pragma once

#include "format/program_generated.h"

namespace ferrule {

/// Whether each of a method's sizes and dimensions refers to something. A backend whose blob holds formulas
/// checks this before it gives them to a SizeTable.
bool has_sound_sizes(const fb::Method& method);

}  // namespace ferrule
