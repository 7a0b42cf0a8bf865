// An ExportedProgram that is in memory.
#pragma once

#include "bindings.h"

namespace ferrule::python {

void bind_exported(nb::module_& module);

}  // namespace ferrule::python
