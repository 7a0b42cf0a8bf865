// Writes a model for another runtime. Link with ferrule::compiler.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ferrule/compiler.hpp"

namespace ferrule {

/// Operators are counted by name.
struct ExportReport {
  struct Subgraph {
    std::string backend;
    std::map<std::string, int> operators;
  };

  std::vector<Subgraph> subgraphs;
  /// What no delegate has: those for ExecuTorch's portable kernels, or all of a Core ML program's.
  std::map<std::string, int> operators;
};

/// Writes a .pte file for ExecuTorch or an .mlpackage for Core ML, as the name of `output` says. Of a source
/// with several methods it takes the one that `entry` names, or else the first.
///
/// It throws Error with every node that the target cannot express. Whatever was at `output` then stays whole.
FERRULE_CXX_API ExportReport export_model(const Source& source, const std::filesystem::path& output,
                                          const CompileOptions& options = {});

/// As `ferrule export` prints it.
FERRULE_CXX_API std::string to_string(const ExportReport& report, const std::filesystem::path& output);

}  // namespace ferrule
