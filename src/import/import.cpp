#include "import/import.h"

#include <algorithm>
#include <map>
#include <set>

#include "import/aten/importer.h"
#include "import/formats.h"
#include "import/pooling.h"
#include "import/pte/importer.h"
#include "import/signature.h"
#include "ir/budget.h"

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

SourceFile file_of(const Source& source) {
  if (!source.path.empty()) return SourceFile::map(source.path);
  admit_source(source.bytes.size());
  return {{}, source.bytes, {}};
}

std::unique_ptr<SourceModel> open_graph(const std::shared_ptr<const aten::Program>& program) {
  for (const aten::InputSpec& input : program->inputs) {
    if (input.value)
      allow_folding_for(static_cast<uint64_t>(input.value->compact().count()) * size_of(input.dtype));
  }
  return aten::open_model(program);
}

/// The compiler's own tensors may have more axes than a user's limit: a convolution's have five.
void require_ranks(const ir::Block& block) {
  const auto require = [](const ir::Values& values) {
    for (const ir::Value value : values)
      require_within(&ferrule_limits::rank, value.shape().size(), "a tensor has {} axes");
  };
  require(block.parameters);
  for (const ir::Node* node : block.nodes) {
    require(node->outputs);
    for (const ir::Block& region : node->regions) require_ranks(region);
  }
}

/// The source's own, or the one that it asks for; none if its format has no names.
std::vector<std::string> entries_of(const Source& source) {
  std::vector<std::string> entries;
  if (source.graph == nullptr) {
    const SourceFile file = file_of(source);
    if (const auto list = format_of(file.bytes).entries) entries = list(file);
  }
  if (source.entry.empty()) return entries;
  if (std::ranges::count(entries, source.entry) == 0) fail("it has no method {}", in_quotes(source.entry));
  return {source.entry};
}

std::unique_ptr<SourceModel> open_model(const Source& source, const CompileOptions& options) {
  const std::string prefix = source.path.empty() ? "" : printable(source.path.string()) + ": ";
  Warn warn = [prefix, &options](const std::string& message) {
    if (options.on_warning) options.on_warning(prefix + message);
  };
  if (source.graph != nullptr) return open_graph(source.graph);
  const SourceFile file = file_of(source);
  return format_of(file.bytes).open(file, source, std::move(warn));
}

std::unique_ptr<ir::Graph> build_graph(SourceModel& model, const CompileOptions& options,
                                       const ir::Evaluator& evaluator) {
  std::unique_ptr<ir::Graph> graph = build_method(model, options, evaluator);
  require_ranks(graph->body);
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
      std::string stem = source.path.empty() ? "forward" : source.path.stem().string();
      if (!source.entry.empty()) stem = source.entry;
      name = stem;
      for (int number = 2; !taken.insert(name).second; ++number) name = fmt::format("{}_{}", stem, number);
    }
    names.push_back(name);
  }
  return names;
}

/// Methods share the states of one name, but a name that a reader made up means nothing in another file.
void require_own_states(std::span<const Source> sources,
                        const std::vector<std::unique_ptr<SourceModel>>& models) {
  std::map<std::string, const Source*> owners;
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const DeclaredState& state : models[i]->states()) {
      if (!state.input.starts_with(pte::kUnnamedSharedState)) continue;
      const Source& owner = *owners.emplace(state.input, &sources[i]).first->second;
      if (owner.path == sources[i].path && owner.bytes.data() == sources[i].bytes.data()) continue;
      fail(
          "two files each have a state that would be named {}: give each file a method name, as in a dict of "
          "sources",
          in_quotes(state.input));
    }
  }
}

}  // namespace

std::vector<Source> one_for_each_method(std::span<const Source> sources) {
  std::vector<Source> parts;
  for (const Source& source : sources) {
    std::vector<std::string> entries;
    blaming(source, [&] { entries = entries_of(source); });
    if (entries.empty()) parts.push_back(source);
    for (const std::string& entry : entries) {
      Source& part = parts.emplace_back(source);
      part.entry = entry;
      if (!part.method.empty() && entries.size() > 1) part.method += "." + entry;
    }
  }
  return parts;
}

std::unique_ptr<SourceModel> open_source(const Source& source, const CompileOptions& options) {
  std::unique_ptr<SourceModel> model;
  blaming(source, [&] { model = open_model(source, options); });
  return model;
}

std::vector<std::unique_ptr<ir::Graph>> import_models(std::span<const Source> sources,
                                                      const CompileOptions& options,
                                                      const ir::Evaluator& evaluator) {
  if (sources.empty()) fail("there is no model to compile");
  const std::vector<std::string> names = method_names(sources);
  std::vector<std::unique_ptr<SourceModel>> models;
  for (Source source : sources) {
    // A reader may name states after their method.
    source.method = names[models.size()];
    models.push_back(open_source(source, options));
  }
  require_own_states(sources, models);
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
