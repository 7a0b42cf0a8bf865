// Operators and passes that are written in Python.
#pragma once

#include <vector>

#include "bindings.h"
#include "ferrule/custom.hpp"

namespace ferrule::python {

/// `given` is a list of ferrule.custom.Pass, which outlives the result.
std::vector<custom::Pass> passes_of(nb::handle given);

void bind_custom(nb::module_& module);

}  // namespace ferrule::python
