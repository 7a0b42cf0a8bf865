// Compile options that live in a JSON file beside their model. Part of ferrule::compiler.
#pragma once

#include <filesystem>

#include "ferrule/compiler.hpp"

namespace ferrule {

/// The options that the file gives, with defaults for the rest. docs/command-line.md lists the keys. Throws
/// ferrule::Error, whose message names the file and the key or the line.
FERRULE_CXX_API CompileOptions read_description(const std::filesystem::path& path);

}  // namespace ferrule
