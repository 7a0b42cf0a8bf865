// The two halves of --place PATTERN=BACKEND.
#pragma once

#include <string_view>

namespace ferrule {

/// Whether a pattern is for a source node, by its name or its operator. A * stands for any text, and a ? for
/// any one byte.
bool pattern_matches(std::string_view pattern, std::string_view name, std::string_view op);

/// A pin whose backend ends in ? is a wish: the CPU takes what that backend refuses, and it need match no
/// node.
inline bool is_wish(std::string_view target) { return target.ends_with('?'); }
inline std::string_view backend_of_pin(std::string_view target) {
  return target.substr(0, target.size() - (is_wish(target) ? 1 : 0));
}

}  // namespace ferrule
