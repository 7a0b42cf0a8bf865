#pragma once

#include <memory>

#include "import/aten/program.h"
#include "import/source_model.h"

namespace ferrule::aten {

/// A buffer that the program changes becomes state. What it makes of a user input is a further output, named
/// after that input with ".mutated".
std::unique_ptr<SourceModel> open_model(std::shared_ptr<const Program> program);

}  // namespace ferrule::aten
