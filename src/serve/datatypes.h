// The protocol's names for element types.
#pragma once

#include <string_view>

#include "ferrule/types.h"

namespace ferrule::serve {

std::string_view datatype_name(ferrule_dtype dtype);
/// Throws ferrule::Error if no model can take it.
ferrule_dtype parse_datatype(std::string_view name);

}  // namespace ferrule::serve
