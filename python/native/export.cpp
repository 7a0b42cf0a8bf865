#include "ferrule/export.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "compile_arguments.h"

namespace ferrule::python {
namespace {

using Counts = std::map<std::string, int>;

/// Returns the subgraphs, each a backend and its operators; the other operators; and the warnings.
nb::tuple write_export(nb::handle model, nb::handle output, nb::handle given_options) {
  const Source source = source_of(model, given_options);
  CompileOptions options = options_of(given_options);
  std::vector<std::string> warnings;
  options.on_warning = [&](const std::string& warning) { warnings.push_back(warning); };
  const ExportReport report =
      without_gil([&, path = to_text(output)] { return export_model(source, path, options); });
  nb::list subgraphs;
  for (const ExportReport::Subgraph& each : report.subgraphs)
    subgraphs.append(nb::make_tuple(each.backend, each.operators));
  nb::list messages;
  for (const std::string& warning : warnings) messages.append(to_python(warning));
  return nb::make_tuple(subgraphs, report.operators, messages);
}

std::string export_text(nb::handle subgraphs, Counts operators, nb::handle output) {
  ExportReport report{{}, std::move(operators)};
  for (const nb::handle each : subgraphs)
    report.subgraphs.push_back({to_text(each[0]), nb::cast<Counts>(each[1])});
  return to_string(report, to_text(output));
}

}  // namespace

void bind_export(nb::module_& module) {
  module.def("write_export", &write_export);
  module.def("export_text", &export_text);
}

}  // namespace ferrule::python
