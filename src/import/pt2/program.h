#pragma once

#include <memory>
#include <string>

#include "import/aten/program.h"
#include "import/pt2/archive.h"
#include "import/source_model.h"

namespace ferrule::pt2 {

/// The exported program in models/MODEL.json, with its weights. They keep what they need of the archive
/// alive.
std::shared_ptr<const aten::Program> read_program(Archive& archive, const std::string& model,
                                                  const Warn& warn);

}  // namespace ferrule::pt2
