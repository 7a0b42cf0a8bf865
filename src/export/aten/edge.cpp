#include "export/aten/edge.h"

#include <algorithm>

#include "compile/compile_graph.h"
#include "export/aten/buffers.h"
#include "export/aten/graph_writer.h"
#include "export/aten/lower.h"
#include "import/import.h"
#include "ir/budget.h"
#include "stream/stream.h"

namespace ferrule::edge {
namespace {

using aten::InputKind;
using aten::OutputKind;

bool are_same_weights(const ir::Tensor& a, const ir::Tensor& b) {
  return a.dtype() == b.dtype() && a.data() == b.data() && a.shape() == b.shape() &&
         a.strides() == b.strides();
}

ir::Tensor initial_value(const ir::StatePair& pair, const ir::Type& type) {
  const bool has_value = pair.initial && pair.initial->count() > 0;
  const ir::Tensor value = has_value ? *pair.initial : ir::Tensor::from_reals({0}, {}, type.dtype);
  return value.broadcast(*constant_extents(type.shape));
}

/// Writes a lowered graph with its signature, in the order that torch asks for: weights before the user's
/// inputs, and changes before the user's outputs.
class ProgramWriter {
 public:
  ProgramWriter(const ir::Graph& graph, const aten::Program* source)
      : graph_(graph), source_(source), program_(ledger_.translation.program) {}

  Translation write() && {
    GraphWriter writer(ledger_, nullptr);
    for (size_t i = 0; i < graph_.input_names.size(); ++i)
      inputs_.emplace_back(writer.add_input(graph_.body.parameters[i], graph_.input_names[i]), input_spec(i));
    program_.graph = writer.write(graph_.body.nodes, describe_outputs());
    for (const auto& [name, tensor] : ledger_.constants)
      inputs_.emplace_back(name, weight_spec(name, tensor));
    std::stable_partition(inputs_.begin(), inputs_.end(),
                          [](const auto& input) { return input.second.kind != InputKind::kUserInput; });
    program_.graph.inputs.clear();
    for (auto& [name, spec] : inputs_) {
      program_.graph.inputs.push_back(name);
      program_.inputs.push_back(std::move(spec));
    }
    program_.origin = graph_.origin;
    program_.metadata = graph_.metadata;
    return std::move(ledger_.translation);
  }

 private:
  Extent extent_of(const ir::Size& size) {
    const ir::Dimension* dimension = size.as_dimension();
    if (dimension == nullptr) return size.constant();
    std::string& name = dimension_names_[dimension->id];
    if (name.empty()) {
      // A source may give one name to axes that need not be equal.
      name = dimension->name;
      while (!program_.bounds.try_emplace(name, Bounds{dimension->range.min, dimension->range.max}).second)
        name += '_';
    }
    return name;
  }

  aten::InputSpec input_spec(size_t input) {
    const ir::Type& type = graph_.body.parameters[input].type();
    aten::InputSpec spec{InputKind::kUserInput, graph_.input_names[input], type.dtype};
    for (const ir::Size& extent : type.shape) spec.shape.push_back(extent_of(extent));
    const auto state = std::ranges::find(graph_.states, input, &ir::StatePair::input);
    if (state != graph_.states.end()) {
      spec.kind = InputKind::kBuffer;
      spec.value = initial_value(*state, type);
    }
    targets_.insert(spec.target);
    return spec;
  }

  aten::InputSpec weight_spec(const std::string& name, const ir::Tensor& tensor) {
    aten::InputSpec spec{InputKind::kConstantTensor,
                         name,
                         tensor.dtype(),
                         {tensor.shape().begin(), tensor.shape().end()},
                         tensor};
    for (size_t i = 0; source_ != nullptr && i < source_->inputs.size(); ++i) {
      const aten::InputSpec& own = source_->inputs[i];
      if (!own.value || !are_same_weights(*own.value, tensor)) continue;
      spec.kind = own.kind;
      spec.target = own.target;
      break;
    }
    while (!targets_.insert(spec.target).second) spec.target += '_';
    return spec;
  }

  /// The importer of PyTorch's graphs gives what becomes of a user input as an output of this name.
  std::optional<size_t> input_changed_by(size_t output) const {
    for (size_t i = 0; i < graph_.input_names.size(); ++i) {
      if (graph_.output_names[output] == graph_.input_names[i] + ".mutated" &&
          graph_.body.results[output].type() == graph_.body.parameters[i].type())
        return i;
    }
    return std::nullopt;
  }

  aten::OutputSpec output_spec(size_t output) const {
    const auto state = std::ranges::find(graph_.states, output, &ir::StatePair::output);
    if (state != graph_.states.end()) return {OutputKind::kBufferMutation, graph_.input_names[state->input]};
    if (const auto input = input_changed_by(output))
      return {OutputKind::kUserInputMutation, graph_.input_names[*input]};
    return {OutputKind::kUserOutput, graph_.output_names[output]};
  }

  ir::Values describe_outputs() {
    ir::Values results;
    for (const OutputKind kind :
         {OutputKind::kBufferMutation, OutputKind::kUserInputMutation, OutputKind::kUserOutput}) {
      for (size_t i = 0; i < graph_.body.results.size(); ++i) {
        aten::OutputSpec spec = output_spec(i);
        if (spec.kind != kind) continue;
        program_.outputs.push_back(std::move(spec));
        results.push_back(graph_.body.results[i]);
      }
    }
    return results;
  }

  const ir::Graph& graph_;
  const aten::Program* source_;
  Ledger ledger_;
  aten::Program& program_;
  std::vector<std::pair<std::string, aten::InputSpec>> inputs_;
  std::set<std::string> targets_;
  std::map<int, std::string> dimension_names_;
};

Translation translate_graph(ir::Graph& graph, const Options& options, const aten::Program* source) {
  fix_state_shapes(graph);
  lower(graph, options);
  return ProgramWriter(graph, source).write();
}

template <class Action>
auto naming_file(const Source& source, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (source.path.empty()) throw;
    throw within(printable(source.path.string()), error);
  }
}

}  // namespace

std::unique_ptr<ir::Graph> neutral_graph(const Source& source, const CompileOptions& options) {
  const std::vector<Source> methods = one_for_each_method({&source, 1});
  naming_file(source, [&] {
    if (methods.size() != 1) fail("it has {} methods, but a program of PyTorch's has one", methods.size());
  });
  std::unique_ptr<ir::Graph> graph = std::move(import_models(methods, options, evaluate_constants).front());
  naming_file(source, [&] {
    stream::convert(*graph, options, "", evaluate_constants);
    lower_draws(*graph);
    optimise(*graph, {{}, options.optimize, options.rewrite_limit.value_or(SIZE_MAX), options.on_progress});
  });
  return graph;
}

Translation translate(ir::Graph& graph, const Options& options) {
  return translate_graph(graph, options, nullptr);
}

Translation translate(const Source& source, const CompileOptions& compile_options, const Options& options) {
  const Budget budget(compile_options.limits, compile_options.should_stop);
  const std::unique_ptr<ir::Graph> graph = neutral_graph(source, compile_options);
  return naming_file(source, [&] { return translate_graph(*graph, options, source.graph.get()); });
}

}  // namespace ferrule::edge
