#include "ferrule/program_builder.hpp"

#include <algorithm>
#include <set>

#include "base/strided_copy.h"
#include "builder/aliases.h"
#include "builder/dialect.h"
#include "builder/inference.h"
#include "builder/overloads.h"
#include "builder/signature.h"
#include "custom/program_call.h"
#include "export/aten/edge.h"

namespace ferrule {
namespace {

/// `stem`, with a number after it if that is needed to make it new.
std::string name_outside(const std::set<std::string>& taken, const std::string& stem, int& number) {
  std::string name = number == 0 ? stem : fmt::format("{}_{}", stem, number);
  while (taken.contains(name)) name = fmt::format("{}_{}", stem, ++number);
  return name;
}

/// "add" for aten::add.Tensor.
std::string stem_of(const std::string& target) {
  const size_t start = target.find("::") + 2;
  return target.substr(start, target.find('.', start) - start);
}

ir::Tensor copy_of_tensor(const ferrule_tensor& value) {
  const auto dtype = static_cast<DType>(value.dtype);
  std::vector<int64_t> shape(value.shape, value.shape + value.rank);
  std::vector<std::byte> bytes(static_cast<size_t>(ir::checked_count(shape)) * size_of(dtype));
  if (!bytes.empty() && value.data == nullptr) fail("it has no values");
  if (!bytes.empty()) copy_to_row_major(value.data, shape, value.byte_strides, size_of(dtype), bytes.data());
  return {dtype, std::move(shape), std::move(bytes)};
}

}  // namespace

class ProgramBuilder::Draft {
 public:
  Draft(IrMode mode, std::vector<std::string> exceptions) : mode_(mode), exceptions_(std::move(exceptions)) {}

  /// `values` is null for a user input.
  Value add_input(aten::InputSpec spec, const ferrule_tensor* values,
                  const std::map<std::string, Bounds>& dims) {
    require_open();
    try {
      aten::check_input(*program_, spec, dims);
      if (values != nullptr) spec.value = copy_of_tensor(*values);
    } catch (const Error& error) {
      throw within("placeholder " + in_quotes(spec.target), error);
    }
    const std::string name = new_name(spec.target);
    program_->bounds.insert(dims.begin(), dims.end());
    inference().add_input(name, spec, program_->bounds);
    program_->graph.inputs.push_back(name);
    program_->inputs.push_back(std::move(spec));
    nodes_before_input_.push_back(program_->graph.nodes.size());
    return value_named(name);
  }

  Value call(std::string_view op, const Arguments& args, const Keywords& kwargs) {
    require_open();
    aten::Node node;
    for (const Argument& argument : args) node.arguments.push_back(lowered(argument));
    for (const auto& [name, argument] : kwargs) node.keywords.emplace_back(name, lowered(argument));
    node.target = aten::choose_overload(op, node, inference());
    const size_t count = program_->graph.nodes.size();
    try {
      aten::resolve_strings(node, [&](const std::string& spelling) { return size_named(spelling); });
      return add_node(std::move(node));
    } catch (...) {
      keep_nodes(count);
      throw;
    }
  }

  Value call_program(const Program& callee, const std::vector<Value>& inputs, size_t method) {
    const int64_t bytes = std::ssize(callee.bytes());
    aten::InputSpec spec{InputKind::kConstantTensor, new_name("program"), DType::kUInt8, {bytes}};
    spec.value = ir::Tensor(DType::kUInt8, {bytes}, callee.bytes(), std::make_shared<Program>(callee));
    const Value file = add_input(std::move(spec), nullptr, {});
    try {
      return call(custom::kCallProgram, {file, Arguments(inputs.begin(), inputs.end()), method}, {});
    } catch (...) {
      program_->graph.inputs.pop_back();
      program_->inputs.pop_back();
      nodes_before_input_.pop_back();
      names_.erase(file.name());
      keep_nodes(program_->graph.nodes.size());
      throw;
    }
  }

  void finish(const std::vector<Value>& values, const std::vector<OutputKind>& kinds,
              const std::vector<std::string>& targets) {
    require_open();
    if (values.empty()) fail("a program needs at least one output");
    for (const auto& [count, what] : {std::pair(kinds.size(), "kinds"), {targets.size(), "targets"}}) {
      if (count != 0 && count != values.size())
        fail("there are {} outputs, but {} {}", values.size(), count, what);
    }
    aten::Program finished = *program_;
    std::set<std::string> taken(targets.begin(), targets.end());
    for (size_t i = 0; i < values.size(); ++i) {
      aten::OutputSpec spec{kinds.empty() ? OutputKind::kUserOutput : kinds[i],
                            targets.empty() ? "" : targets[i]};
      int number = 0;
      if (spec.kind == OutputKind::kUserOutput && spec.target.empty())
        spec.target = *taken.insert(name_outside(taken, values[i].name(), number)).first;
      try {
        finished.graph.outputs.push_back(lowered(values[i]));
        aten::check_output(finished, spec, finished.graph.outputs.back(), inference());
      } catch (const Error& error) {
        throw within(fmt::format("output {} ({})", i, in_quotes(values[i].name())), error);
      }
      finished.outputs.push_back(std::move(spec));
    }
    *program_ = std::move(finished);
    inference_.reset();
  }

  AtenProgram program() const {
    if (program_->outputs.empty()) fail("the program has no outputs yet: call output() first");
    if (mode_ == IrMode::kEdge) aten::require_edge_dialect(program_->graph, exceptions_);
    return AtenProgram(program_);
  }

 private:
  void require_open() const {
    if (!program_->outputs.empty()) fail("output() has ended the program, and nothing can be added to it");
  }

  /// After a failure it is made anew, in the first order, so that dimensions get the same names.
  aten::Inference& inference() {
    if (inference_ != nullptr) return *inference_;
    auto fresh = std::make_unique<aten::Inference>();
    const aten::Graph& graph = program_->graph;
    size_t node = 0;
    for (size_t input = 0; input < graph.inputs.size(); ++input) {
      while (node < nodes_before_input_[input]) fresh->run(graph.nodes[node++]);
      fresh->add_input(graph.inputs[input], program_->inputs[input], program_->bounds);
    }
    while (node < graph.nodes.size()) fresh->run(graph.nodes[node++]);
    inference_ = std::move(fresh);
    return *inference_;
  }

  void keep_nodes(size_t count) {
    std::vector<aten::Node>& nodes = program_->graph.nodes;
    for (; nodes.size() > count; nodes.pop_back()) names_.erase(nodes.back().name);
    last_numbers_.clear();
    inference_.reset();
  }

  std::string new_name(const std::string& stem) { return name_outside(names_, stem, last_numbers_[stem]); }

  Value value_named(const std::string& name) {
    names_.insert(name);
    return {identity_, name, inference().type_of({aten::Reference{name}})};
  }

  Value add_node(aten::Node node) {
    node.name = new_name(stem_of(node.target));
    node.result = {aten::Reference{node.name}};
    aliases_.run(node, inference());
    Value value = value_named(node.name);
    aten::Node& added = program_->graph.nodes.emplace_back(std::move(node));
    // A node that names no result is a check, and is kept though nothing uses it.
    if (value.type().kind == Value::Kind::kNone) added.result = {};
    return value;
  }

  aten::Argument size_named(const std::string& spelling) {
    const std::optional<aten::Inference::Axis> axis = inference().find_extent(spelling);
    if (!axis) fail("{} stands for a size, but no value so far has that extent", in_quotes(spelling));
    aten::Node node;
    node.target = "aten::sym_size.int";
    node.arguments = {{aten::Reference{axis->tensor}}, {axis->axis}};
    return lowered(add_node(std::move(node)));
  }

  aten::Argument lowered(const Argument& argument) const {
    return std::visit([this](const auto& held) { return this->lowered(held); }, argument.value);
  }

  aten::Argument lowered(const Value& value) const {
    if (value.owner_ != identity_) fail("the value {} belongs to another builder", in_quotes(value.name()));
    if (value.type().kind == Value::Kind::kNone) return {};
    return {aten::Reference{aliases_.current_name(value.name())}};
  }

  aten::Argument lowered(const Argument::List& list) const {
    aten::Argument::List elements;
    for (const Argument& element : list) elements.push_back(lowered(element));
    return {std::move(elements)};
  }

  static aten::Argument lowered(const AtenProgram& inner) {
    const aten::Program& program = *inner.graph();
    if (std::ranges::any_of(program.inputs,
                            [](const auto& in) { return in.kind != InputKind::kUserInput; }) ||
        std::ranges::any_of(program.outputs,
                            [](const auto& out) { return out.kind != OutputKind::kUserOutput; }))
      fail("a graph that an operator takes can have only user inputs and user outputs");
    return {std::shared_ptr<const aten::Graph>(inner.graph(), &program.graph)};
  }

  static aten::Argument lowered(ferrule_dtype dtype) {
    if (size_of(static_cast<DType>(dtype)) == 0) fail("an argument's element type is unknown");
    return {static_cast<DType>(dtype)};
  }

  static aten::Argument lowered(std::nullopt_t /*none*/) { return {}; }
  static aten::Argument lowered(bool flag) { return {flag}; }
  static aten::Argument lowered(int64_t integer) { return {integer}; }
  static aten::Argument lowered(double real) { return {real}; }
  static aten::Argument lowered(const std::string& text) { return {text}; }

  IrMode mode_;
  std::vector<std::string> exceptions_;
  /// Values hold it, so that no later builder can have its address.
  std::shared_ptr<const void> identity_ = std::make_shared<char>();
  /// It has outputs once it is finished, and then never changes.
  std::shared_ptr<aten::Program> program_ = std::make_shared<aten::Program>();
  std::vector<size_t> nodes_before_input_;
  std::set<std::string> names_;
  /// By stem: where the search for a free name goes on.
  std::map<std::string, int> last_numbers_;
  aten::Aliases aliases_;
  std::unique_ptr<aten::Inference> inference_;
};

ProgramBuilder::ProgramBuilder(IrMode mode, std::vector<std::string> exceptions)
    : draft_(std::make_unique<Draft>(mode, std::move(exceptions))) {}
ProgramBuilder::ProgramBuilder(ProgramBuilder&& other) noexcept = default;
ProgramBuilder& ProgramBuilder::operator=(ProgramBuilder&& other) noexcept = default;
ProgramBuilder::~ProgramBuilder() = default;

ProgramBuilder::Value ProgramBuilder::placeholder(const std::string& name, const TensorSpec& type,
                                                  const std::map<std::string, Bounds>& dims) {
  return draft_->add_input({InputKind::kUserInput, name, static_cast<DType>(type.dtype), type.shape}, nullptr,
                           dims);
}

ProgramBuilder::Value ProgramBuilder::placeholder(const std::string& name, const ferrule_tensor& value,
                                                  InputKind kind) {
  const std::vector<Extent> shape(value.shape, value.shape + value.rank);
  return draft_->add_input({kind, name, static_cast<DType>(value.dtype), shape},
                           kind == InputKind::kUserInput ? nullptr : &value, {});
}

ProgramBuilder::Value ProgramBuilder::call_operator(std::string_view op, const Arguments& args,
                                                    const Keywords& kwargs) {
  return draft_->call(op, args, kwargs);
}

ProgramBuilder::Value ProgramBuilder::call_program(const Program& program, const std::vector<Value>& inputs,
                                                   size_t method) {
  return draft_->call_program(program, inputs, method);
}

ProgramBuilder::Value ProgramBuilder::call_getitem(const Value& value, int64_t key) {
  return call_operator("_operator::getitem", {value, key});
}

void ProgramBuilder::output(const std::vector<Value>& values, const std::vector<OutputKind>& kinds,
                            const std::vector<std::string>& targets) {
  draft_->finish(values, kinds, targets);
}

AtenProgram ProgramBuilder::get_program() const { return draft_->program(); }

AtenProgram ProgramBuilder::get_edge_program() const {
  return AtenProgram(std::make_shared<const aten::Program>(edge::translate(get_program().source()).program));
}

}  // namespace ferrule
