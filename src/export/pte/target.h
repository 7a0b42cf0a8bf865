// Writes a .pte file for the stock ExecuTorch runtime.
#pragma once

#include "export/target.h"

namespace ferrule::pte_export {

ExportReport write(ir::Graph& graph, const CompileOptions& options, const std::filesystem::path& output);

}  // namespace ferrule::pte_export
