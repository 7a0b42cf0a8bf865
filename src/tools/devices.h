// What a program can run on here.
#pragma once

#include <string>

namespace ferrule::tools {

/// The CPU's instruction sets, and each Vulkan device or why there is none.
std::string devices_json();
std::string devices_text();

}  // namespace ferrule::tools
