#pragma once

#include <filesystem>
#include <string_view>

#include "ferrule/export.hpp"
#include "ir/graph.h"

namespace ferrule {

struct ExportTarget {
  std::string_view extension;
  /// Takes the graph after the target-neutral passes, and may use it up. It judges the options' backends and
  /// precision itself.
  ExportReport (*write)(ir::Graph& graph, const CompileOptions& options, const std::filesystem::path& output);
};

}  // namespace ferrule
