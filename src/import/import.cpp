#include "import/import.h"

#include <set>

#include "import/onnx/importer.h"
#include "import/pooling.h"
#include "import/signature.h"

namespace ferrule {
namespace {

/// Runs `action`, and puts the source's file before the message of any error.
template <class Action>
void blaming(const Source& source, Action&& action) {
  try {
    action();
  } catch (const Error& error) {
    if (source.path.empty()) throw;
    throw within(printable(source.path.string()), error);
  }
}

std::unique_ptr<SourceModel> open_model(const Source& source, const CompileOptions& options) {
  const std::string prefix = source.path.empty() ? "" : printable(source.path.string()) + ": ";
  Warn warn = [prefix, &options](const std::string& message) {
    if (options.on_warning) options.on_warning(prefix + message);
  };
  return onnx::open_model(
      source.path.empty() ? SourceFile{{}, source.bytes, {}} : SourceFile::map(source.path), std::move(warn));
}

std::unique_ptr<ir::Graph> build_graph(SourceModel& model, const CompileOptions& options,
                                       const ir::Evaluator& evaluator) {
  std::unique_ptr<ir::Graph> graph = build_method(model, options, evaluator);
  append_pooling(*graph, options, evaluator);
  return graph;
}

std::vector<std::string> method_names(std::span<const Source> sources) {
  std::set<std::string> taken;
  for (const Source& source : sources) {
    if (!source.method.empty() && !taken.insert(source.method).second) {
      fail("two methods are named {}", in_quotes(source.method));
    }
  }
  std::vector<std::string> names;
  for (const Source& source : sources) {
    std::string name = source.method;
    if (name.empty()) {
      const std::string stem = source.path.empty() ? "forward" : source.path.stem().string();
      name = stem;
      for (int number = 2; !taken.insert(name).second; ++number) name = fmt::format("{}_{}", stem, number);
    }
    names.push_back(name);
  }
  return names;
}

}  // namespace

std::vector<std::unique_ptr<ir::Graph>> import_models(std::span<const Source> sources,
                                                      const CompileOptions& options,
                                                      const ir::Evaluator& evaluator) {
  if (sources.empty()) fail("there is no model to compile");
  const std::vector<std::string> names = method_names(sources);
  std::vector<std::unique_ptr<SourceModel>> models;
  for (const Source& source : sources)
    blaming(source, [&] { models.push_back(open_model(source, options)); });
  blaming(sources.size() == 1 ? sources.front() : Source{}, [&] { check_options(options, models); });

  std::vector<std::unique_ptr<ir::Graph>> graphs;
  for (size_t i = 0; i < sources.size(); ++i) {
    blaming(sources[i], [&] { graphs.push_back(build_graph(*models[i], options, evaluator)); });
    graphs.back()->name = names[i];
  }
  return graphs;
}

std::unique_ptr<ir::Graph> import_again(const Source& source, const CompileOptions& options,
                                        const ir::Evaluator& evaluator) {
  return build_graph(*open_model(source, options), options, evaluator);
}

}  // namespace ferrule
