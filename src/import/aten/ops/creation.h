#pragma once

#include "import/aten/call.h"

namespace ferrule::aten {

/// The type of a new tensor: that of `self` if there is one, as far as `size` and `dtype` do not say
/// otherwise.
ir::Type created_type(Call& c, DType fallback);

}  // namespace ferrule::aten
