// The IR gives no bound to an extent that a loop changes. This finds one, where the extent stops growing or
// the passes are limited.
#pragma once

#include "ir/substitution.h"

namespace ferrule::pte_export {

/// Puts a dimension with a bound in the place of each such extent, and of those that branches make from them.
ir::Substitution bound_growth(const ir::Graph& graph);

}  // namespace ferrule::pte_export
