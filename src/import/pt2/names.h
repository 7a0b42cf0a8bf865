// Names for inputs and outputs, from the trees of tuples and dicts that forward takes and returns. A leaf's
// name is the keys and positions on the way to it, joined by underscores.
#pragma once

#include <string>
#include <vector>

#include "import/pt2/fields.h"

namespace ferrule::pt2 {

/// One for each leaf, constants and None too. None at all if the module does not record its arguments' names.
std::vector<std::string> input_names(const Json& graph_module);

/// Exactly `count`. Where the result has no keys, a name starts with "output".
std::vector<std::string> output_names(const Json& graph_module, size_t count);

}  // namespace ferrule::pt2
