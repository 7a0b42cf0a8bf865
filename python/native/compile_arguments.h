// What the package's Model and Options are in C++.
#pragma once

#include "bindings.h"
#include "ferrule/compiler.hpp"

namespace ferrule::python {

CompileOptions options_of(nb::handle given);
/// It may be a view of the model's bytes.
Source source_of(nb::handle model, nb::handle options);

}  // namespace ferrule::python
