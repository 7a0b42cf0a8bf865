#pragma once

#include <string>

#include "import/common/shapes.h"

namespace ferrule::importing {

/// As NumPy's, taking the inputs from left to right.
Value einsum(std::string equation, const Values& inputs);

}  // namespace ferrule::importing
