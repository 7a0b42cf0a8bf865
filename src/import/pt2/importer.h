// What torch.export.save writes. Every other zip archive comes here too, to be told what it is.
#pragma once

#include "import/formats.h"

namespace ferrule::pt2 {

bool recognises(std::span<const std::byte> bytes);
/// None if there is only the one with the default name.
std::vector<std::string> entries(const SourceFile& file);
std::unique_ptr<SourceModel> open_model(const SourceFile& file, const Source& source, Warn warn);

}  // namespace ferrule::pt2
