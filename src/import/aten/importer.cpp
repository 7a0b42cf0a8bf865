#include "import/aten/importer.h"

#include <algorithm>

#include "import/aten/call.h"
#include "import/aten/effects.h"
#include "import/aten/interpreter.h"

namespace ferrule::aten {
namespace {

class AtenModel final : public SourceModel {
 public:
  explicit AtenModel(std::shared_ptr<const Program> program) : program_(std::move(program)) {
    const Graph& graph = program_->graph;
    if (graph.inputs.size() != program_->inputs.size() || graph.outputs.size() != program_->outputs.size())
      invalid_file("the graph's inputs and outputs are not those of its signature");
    for (const std::string& name : graph.inputs) values_[name] = {Reference{name}};
    for (const Node& node : graph.nodes)
      for_each_reference(node.result, [&](const std::string& name) { values_[name] = {Reference{name}}; });
    const std::set<std::string> written = inputs_written(graph);
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      if (written.contains(graph.inputs[i])) changes_[i] = {Reference{graph.inputs[i]}};
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const OutputSpec& spec = program_->outputs[i];
      if (spec.kind != OutputKind::kUserOutput) changes_[changed_by(spec)] = graph.outputs[i];
      if (spec.kind == OutputKind::kUserOutput)
        values_[outputs_.emplace_back(spec.target)] = graph.outputs[i];
    }
    for (const auto& [input, value] : changes_) {
      values_[mutated_name(input)] = value;
      if (program_->inputs[input].kind == InputKind::kUserInput) outputs_.push_back(mutated_name(input));
    }
  }

  std::vector<DeclaredInput> inputs() const override {
    std::vector<DeclaredInput> declared;
    for (size_t i = 0; i < program_->inputs.size(); ++i) {
      const InputSpec& spec = program_->inputs[i];
      declared.push_back({spec.target, spec.dtype, {}, spec.shape, spec.value && !changes_.contains(i)});
    }
    return declared;
  }

  std::vector<std::string> outputs() const override { return outputs_; }

  std::vector<DeclaredState> states() const override {
    std::vector<DeclaredState> states;
    for (const auto& change : changes_) {
      const InputSpec& spec = program_->inputs[change.first];
      if (spec.kind != InputKind::kUserInput)
        states.push_back({spec.target, mutated_name(change.first), spec.value});
    }
    return states;
  }

  std::map<std::string, Bounds> bounds() const override { return program_->bounds; }
  bool means_its_names() const override { return true; }
  bool has_value(std::string_view name) const override { return values_.contains(std::string(name)); }

  void select(const std::vector<std::string>& values) override {
    selected_ = values;
    std::set<std::string> wanted;
    for (const std::string& value : values)
      for_each_reference(values_.at(value), [&](const std::string& name) { wanted.insert(name); });
    nodes_ = needed_nodes(program_->graph, std::move(wanted));
    require_supported(nodes_);
  }

  Values build(ir::Builder& builder, const std::vector<BoundInput>& inputs,
               const Progress& progress) override {
    builder.graph().origin = program_->origin;
    builder.graph().metadata = program_->metadata;
    Interpreter interpreter(builder);
    for (size_t i = 0; i < program_->inputs.size(); ++i) {
      const InputSpec& spec = program_->inputs[i];
      const auto bound = std::ranges::find(inputs, spec.target, &BoundInput::name);
      if (bound == inputs.end() && !spec.value) invalid_file("{} has no value", in_quotes(spec.target));
      const Value value = bound != inputs.end() ? bound->value : builder.constant(*spec.value);
      interpreter.define(program_->graph.inputs[i], spec.is_number ? Item(Number::read(value)) : Item(value));
    }
    for (size_t i = 0; i < nodes_.size(); ++i) {
      progress(static_cast<double>(i) / static_cast<double>(nodes_.size()));
      interpreter.run(*nodes_[i]);
    }
    Values results;
    for (const std::string& name : selected_) results.push_back(result_named(name, interpreter, builder));
    return results;
  }

  Value as_declared(std::string_view /*name*/, Value result) const override { return result; }

 private:
  std::string mutated_name(size_t input) const { return program_->inputs[input].target + ".mutated"; }

  size_t changed_by(const OutputSpec& output) const {
    const auto found = std::ranges::find_if(program_->inputs, [&](const InputSpec& input) {
      return input.target == output.target &&
             (input.kind == InputKind::kUserInput) == (output.kind == OutputKind::kUserInputMutation);
    });
    if (found == program_->inputs.end())
      invalid_file("an output changes {}, which is no input", in_quotes(output.target));
    return static_cast<size_t>(found - program_->inputs.begin());
  }

  Value result_named(const std::string& name, const Interpreter& interpreter, ir::Builder& builder) const {
    try {
      const Value value = interpreter.evaluate(values_.at(name)).to_exact_value(builder);
      for (const auto& change : changes_) {
        if (name != mutated_name(change.first)) continue;
        // As torch does, by copy_.
        const Tensor changed(
            interpreter.evaluate({Reference{program_->graph.inputs[change.first]}}).to_value(builder));
        write_to(changed, value);
        return changed.read();
      }
      return value;
    } catch (const Error& error) {
      throw within("output " + in_quotes(name), error);
    }
  }

  std::shared_ptr<const Program> program_;
  /// By every name that an option may use.
  std::map<std::string, Argument> values_;
  /// By input: its value after a call.
  std::map<size_t, Argument> changes_;
  std::vector<std::string> outputs_;
  std::vector<std::string> selected_;
  std::vector<const Node*> nodes_;
};

}  // namespace

std::unique_ptr<SourceModel> open_model(std::shared_ptr<const Program> program) {
  return std::make_unique<AtenModel>(std::move(program));
}

}  // namespace ferrule::aten
