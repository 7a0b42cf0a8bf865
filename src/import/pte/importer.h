#pragma once

#include <memory>

#include "import/source_file.h"
#include "import/source_model.h"

namespace ferrule::pte {

/// With a number, it names a buffer that a file's methods share, if the file does not.
inline constexpr std::string_view kUnnamedSharedState = "shared_state_";

/// Also for a format that is older or newer than the one that is read.
bool is_program(std::span<const std::byte> bytes);

/// "forward" is first, and those that only give constants are last.
std::vector<std::string> method_names(const SourceFile& file);

/// The method `source.entry`. Its inputs and outputs are named by position, as input_0 and output_0.
std::unique_ptr<SourceModel> open_model(const SourceFile& file, const Source& source, Warn warn);

}  // namespace ferrule::pte
