#include "import/signature.h"

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "import/import.h"
#include "import/inputs.h"

namespace ferrule {
namespace {

using Names = std::vector<std::string>;
using Models = std::span<const std::unique_ptr<SourceModel>>;

size_t position_of(const Names& names, const std::string& name) {
  return static_cast<size_t>(std::ranges::find(names, name) - names.begin());
}

bool contains(const Names& names, const std::string& name) { return position_of(names, name) < names.size(); }

void add_once(Names& names, const std::string& name) {
  if (!contains(names, name)) names.push_back(name);
}

/// As: the inputs are "a", "b".
std::string listing(std::string_view what, const Names& names) {
  constexpr size_t kMostListed = 20;
  if (names.empty()) return fmt::format("there are no {}", what);
  std::string text = fmt::format("the {} are ", what);
  for (size_t i = 0; i < std::min(names.size(), kMostListed); ++i) {
    text += (i > 0 ? ", " : "") + in_quotes(names[i]);
  }
  return names.size() > kMostListed ? fmt::format("{} and {} more", text, names.size() - kMostListed) : text;
}

void add_dimensions(Names& names, const std::vector<Extent>& shape) {
  for (const Extent& extent : shape) {
    if (const auto* name = std::get_if<std::string>(&extent)) add_once(names, *name);
  }
}

bool has_input(const SourceModel& model, const std::string& name) {
  return std::ranges::any_of(
      model.inputs(), [&](const DeclaredInput& input) { return input.name == name && !input.has_default; });
}

bool has_state(const SourceModel& model, const std::pair<std::string, std::string>& state) {
  return model.has_value(state.first) && has_input(model, state.second);
}

/// All that the options may name.
struct Offer {
  explicit Offer(Models offered) : models(offered) {
    for (const auto& model : models) {
      for (const DeclaredInput& input : named_inputs(*model)) {
        if (input.has_default) {
          defaults.insert(input.name);
          continue;
        }
        add_once(inputs, input.name);
        if (input.shape) add_dimensions(dimensions, *input.shape);
      }
      for (const std::string& output : model->outputs()) add_once(outputs, output);
    }
  }

  void require_input(std::string_view flag, const std::string& name) const {
    if (contains(inputs, name)) return;
    fail("{} names {}, which is not an input: {}", flag, in_quotes(name), listing("inputs", inputs));
  }

  void require_value(std::string_view flag, const std::string& name) const {
    if (std::ranges::any_of(models, [&](const auto& model) { return model->has_value(name); })) return;
    fail("{} names {}, which is neither an output nor an inner value: {}", flag, in_quotes(name),
         listing("outputs", outputs));
  }

  Models models;
  Names inputs;
  std::set<std::string> defaults;
  Names dimensions;
  Names outputs;
};

void check_shape(const std::string& input, const std::vector<Extent>& shape) {
  for (const Extent& extent : shape) {
    const auto* size = std::get_if<int64_t>(&extent);
    if (size != nullptr && (*size < 0 || *size > kMaxElements)) {
      fail("--shape gives input {} the extent {}: give a size, or a name for one that varies",
           in_quotes(input), *size);
    }
    if (size == nullptr && std::get<std::string>(extent).empty()) {
      fail("--shape gives input {} a dimension with an empty name", in_quotes(input));
    }
  }
}

void check_states(const CompileOptions& options, const Offer& offer) {
  for (const auto& state : options.state) {
    offer.require_value("--state", state.first);
    offer.require_input("--state", state.second);
    if (std::ranges::none_of(offer.models, [&](const auto& model) { return has_state(*model, state); })) {
      fail("--state pairs {} with {}, but no one model has both", in_quotes(state.first),
           in_quotes(state.second));
    }
    if (options.constants.contains(state.second)) {
      fail("input {} cannot be both a state and a constant", in_quotes(state.second));
    }
  }
}

void check_streams(const CompileOptions& options, const Offer& offer) {
  for (const auto& entry : options.stream) {
    const std::string& input = entry.first;
    offer.require_input("--stream", input);
    if (options.constants.contains(input))
      fail("input {} cannot be both streamed and a constant", in_quotes(input));
    if (std::ranges::any_of(options.state, [&](const auto& state) { return state.second == input; }))
      fail("input {} cannot be both streamed and a state", in_quotes(input));
  }
}

void add_state(ir::Graph& graph, const std::string& output, const std::string& input) {
  const ir::StatePair pair{position_of(graph.input_names, input), position_of(graph.output_names, output)};
  for (const ir::StatePair& other : graph.states) {
    if (other.input == pair.input) fail("--state feeds input {} twice", in_quotes(input));
    if (other.output == pair.output) fail("--state uses output {} twice", in_quotes(output));
  }
  const ir::Type& from = graph.body.results[pair.output].type();
  const ir::Type& to = graph.body.parameters[pair.input].type();
  const auto may_be_equal = [](const ir::Size& a, const ir::Size& b) {
    return !a.is_constant() || !b.is_constant() || a == b;
  };
  if (from.dtype != to.dtype || !std::ranges::equal(from.shape, to.shape, may_be_equal)) {
    fail("--state feeds output {}, which is {}, to input {}, which is {}", in_quotes(output),
         from.to_string(), in_quotes(input), to.to_string());
  }
  graph.states.push_back(pair);
}

/// Builds the model with its inputs' axes apart, and then again if it turns out to tie some that share a
/// name.
std::unique_ptr<ir::Graph> build_with_ties(SourceModel& model, const CompileOptions& options,
                                           const ir::Evaluator& evaluator) {
  std::unique_ptr<ir::Graph> graph;
  bool is_trial = false;
  const auto build = [&](const Ties& ties, bool is_first) {
    graph = std::make_unique<ir::Graph>();
    ir::Builder builder(*graph, evaluator);
    const std::vector<BoundInput> inputs = bind_inputs(model, options, ties, builder);
    is_trial = is_first && has_namesakes(*graph);
    const double start = is_first ? 0 : 0.5;
    const double end = is_trial ? 0.5 : 1;
    graph->body.results = model.build(builder, inputs, [&](double done) {
      if (options.on_progress) options.on_progress("importing", start + done * (end - start));
    });
  };

  Ties ties = model.means_its_names() ? Ties() : loosest_ties(model, options);
  try {
    build(ties, true);
    if (!is_trial || !find_ties(*graph, ties)) return graph;
  } catch (const Error&) {
    if (!is_trial) throw;
    // A rank or a branch may be settled only by taking the names at their word.
    ties.clear();
  }
  build(ties, false);
  return graph;
}

/// The options, with the model's own state, and its own bounds on dimensions that they leave alone.
CompileOptions with_declarations(CompileOptions options, const SourceModel& model) {
  for (const DeclaredState& state : model.states()) {
    if (!options.constants.contains(state.input)) options.state.emplace_back(state.output, state.input);
  }
  std::map<std::string, Bounds> bounds = model.bounds();
  for (const DeclaredInput& input : model.inputs()) {
    const auto given = options.shapes.find(input.name);
    if (given == options.shapes.end() || !input.shape || given->second.size() != input.shape->size())
      continue;
    // A bound follows its dimension to a new name.
    for (size_t axis = 0; axis < given->second.size(); ++axis) {
      const auto* old_name = std::get_if<std::string>(&(*input.shape)[axis]);
      const auto* new_name = std::get_if<std::string>(&given->second[axis]);
      auto entry = old_name != nullptr && new_name != nullptr ? bounds.extract(*old_name)
                                                              : decltype(bounds)::node_type();
      if (entry) bounds.emplace(*new_name, entry.mapped());
    }
  }
  options.dims.merge(bounds);
  return options;
}

}  // namespace

void check_options(const CompileOptions& options, Models models) {
  Offer offer(models);
  for (const auto& [input, shape] : options.shapes) {
    offer.require_input("--shape", input);
    check_shape(input, shape);
    add_dimensions(offer.dimensions, shape);
  }
  check_streams(options, offer);
  if (!options.stream.empty()) add_once(offer.dimensions, kBlockDimension);
  for (const auto& [name, bounds] : options.dims) {
    if (!contains(offer.dimensions, name)) {
      fail("--dim names {}, which is not a dimension of an input: {}", in_quotes(name),
           listing("dimensions", offer.dimensions));
    }
    if (bounds.min < 0 || bounds.min > bounds.max) {
      fail("--dim gives {} the bounds {}..{}, which must rise and not be negative", in_quotes(name),
           bounds.min, bounds.max);
    }
  }
  for (const auto& entry : options.constants) {
    if (!offer.defaults.contains(entry.first)) offer.require_input("--const", entry.first);
  }
  for (const std::string& name : options.outputs) offer.require_value("--output", name);
  check_states(options, offer);
}

std::unique_ptr<ir::Graph> build_method(SourceModel& model, const CompileOptions& given,
                                        const ir::Evaluator& evaluator) {
  const CompileOptions options = with_declarations(given, model);
  Names kept;
  for (const std::string& name : options.outputs) {
    if (model.has_value(name)) add_once(kept, name);
  }
  if (kept.empty()) {
    for (const std::string& name : model.outputs()) add_once(kept, name);
  }
  auto states = options.state;
  std::erase_if(states, [&](const auto& state) { return !has_state(model, state); });
  for (const auto& state : states) add_once(kept, state.first);
  if (kept.empty()) fail("the model has no outputs: name the values to keep with --output");
  model.select(kept);

  std::unique_ptr<ir::Graph> graph = build_with_ties(model, options, evaluator);
  const ir::Builder builder(*graph, evaluator);
  const ir::Values results = std::exchange(graph->body.results, {});
  for (size_t i = 0; i < kept.size(); ++i) graph->add_output(kept[i], model.as_declared(kept[i], results[i]));
  for (const auto& [output, input] : states) add_state(*graph, output, input);
  for (DeclaredState& own : model.states()) {
    for (ir::StatePair& pair : graph->states) {
      if (graph->input_names[pair.input] == own.input) pair.initial = own.initial;
    }
  }
  return graph;
}

}  // namespace ferrule
