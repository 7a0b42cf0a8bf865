#pragma once

#include <string_view>

#include "import/pt2/fields.h"

namespace ferrule::pt2 {

/// For the operators that give a view if the type and the strides allow: whether they did not, by what the
/// file records of the operand and the result. False for any other operator.
bool had_to_copy(std::string_view target, const Json& operand, const Json& result);

}  // namespace ferrule::pt2
