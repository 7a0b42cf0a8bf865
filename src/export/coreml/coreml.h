// Writes a graph as a Core ML ML Program in an .mlpackage.
#pragma once

#include "export/target.h"

namespace ferrule::coreml {

ExportReport write(ir::Graph& graph, const CompileOptions& options, const std::filesystem::path& output);

}  // namespace ferrule::coreml
