#include <fmt/format.h>

#include <algorithm>

#include "export/aten/edge.h"
#include "export/coreml/coreml.h"
#include "export/pte/target.h"
#include "export/target.h"
#include "import/import.h"
#include "ir/budget.h"
#include "ir/error.h"

namespace ferrule {
namespace {

const std::vector<ExportTarget>& export_targets() {
  static const std::vector<ExportTarget> all = {
      {".pte", pte_export::write},
      {".mlpackage", coreml::write},
  };
  return all;
}

/// A package is a folder, so its name may end in a separator.
std::filesystem::path without_separator(const std::filesystem::path& output) {
  return output.has_filename() ? output : output.parent_path();
}

Source main_method(const Source& source, const CompileOptions& options) {
  const std::vector<Source> methods = one_for_each_method({&source, 1});
  if (methods.size() > 1 && options.on_warning) {
    options.on_warning(fmt::format("of its {} methods only {} is exported: choose another with --method",
                                   methods.size(), in_quotes(methods.front().entry)));
  }
  return methods.front();
}

std::string counted(const std::map<std::string, int>& operators) {
  std::vector<std::pair<std::string, int>> sorted(operators.begin(), operators.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int>::second);
  std::vector<std::string> parts;
  parts.reserve(sorted.size());
  for (const auto& [name, count] : sorted) parts.push_back(fmt::format("{} {}", count, printable(name)));
  return parts.empty() ? "none" : fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

ExportReport export_model(const Source& source, const std::filesystem::path& output,
                          const CompileOptions& options) {
  const std::filesystem::path place = without_separator(output);
  const auto target =
      std::ranges::find(export_targets(), place.extension().string(), &ExportTarget::extension);
  if (target == export_targets().end())
    fail("{}: an export's name must end in .pte or .mlpackage", printable(output.string()));
  if (!options.place.empty() || options.fallback) fail("--place and --fallback are only for a .fer file");
  const Budget budget(options.limits, options.should_stop);
  const std::unique_ptr<ir::Graph> graph = edge::neutral_graph(main_method(source, options), options);
  try {
    return target->write(*graph, options, place);
  } catch (const Error& error) {
    if (source.path.empty() || error.code() == FERRULE_IO_ERROR) throw;
    throw within(printable(source.path.string()), error);
  }
}

std::string to_string(const ExportReport& report, const std::filesystem::path& output) {
  if (without_separator(output).extension() != ".pte")
    return fmt::format("operators: {}\n", counted(report.operators));
  std::string text = fmt::format("delegated subgraphs: {}\n", report.subgraphs.size());
  for (const ExportReport::Subgraph& subgraph : report.subgraphs)
    text += fmt::format("  {}: {}\n", printable(subgraph.backend), counted(subgraph.operators));
  return text + fmt::format("left to the portable kernels: {}\n", counted(report.operators));
}

}  // namespace ferrule
