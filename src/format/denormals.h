#pragma once

#include <string_view>

namespace ferrule {

/// A key in a method's `origin`. It is there if the source model counts on a denormal constant, and then
/// calls do not flush.
inline constexpr std::string_view kDenormalsKey = "denormals";

}  // namespace ferrule
