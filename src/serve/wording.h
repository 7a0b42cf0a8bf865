#pragma once

#include <string>
#include <string_view>

#include "tools/wording.h"

namespace ferrule::serve {

/// A client's text for a message: in quotes, and cut so that an error is never as large as its request.
inline std::string cited(std::string_view text) { return tools::in_quotes(tools::shortened(text, 200)); }

}  // namespace ferrule::serve
