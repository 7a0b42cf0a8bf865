#pragma once

#include <filesystem>

#include "export/pte/assembly.h"

namespace ferrule::pte_export {

/// Writes a program whose one method, `forward`, is this assembly, once its arena is planned.
void write_file(const Assembly& assembly, const std::filesystem::path& path);

}  // namespace ferrule::pte_export
