#pragma once

#include <memory>

#include "import/source_file.h"
#include "import/source_model.h"

namespace ferrule::onnx {

std::unique_ptr<SourceModel> open_model(const SourceFile& file, Warn warn);

}  // namespace ferrule::onnx
