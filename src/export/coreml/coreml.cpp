#include "export/coreml/coreml.h"

#include <fmt/format.h>

#include <algorithm>

#include "export/coreml/block_writer.h"
#include "export/coreml/description.h"
#include "export/coreml/lower.h"
#include "export/coreml/metadata.h"
#include "export/coreml/state.h"
#include "ir/given_dimensions.h"
#include "passes/rewriter.h"

namespace ferrule::coreml {
namespace {

struct Version {
  int specification = 0;
  std::string_view opset;
};

constexpr Version kIos15{6, "CoreML5"};
constexpr Version kIos18{9, "CoreML8"};

constexpr std::string_view kReservedNames[] = {"any",  "bf16",  "bool",    "dict",   "false",  "fp16",
                                               "fp32", "fp64",  "func",    "int16",  "int32",  "int64",
                                               "int8", "list",  "program", "state",  "string", "tensor",
                                               "true", "tuple", "uint16",  "uint32", "uint64", "uint8"};

/// An input or an output of the graph.
struct Port {
  std::string source_name;
  ir::Value value;
  bool is_state = false;
  Variable variable;
};

std::vector<Port> ports_of(const ir::Graph& graph, const ir::Values& values,
                           const std::vector<std::string>& names, size_t ir::StatePair::*side) {
  std::vector<Port> ports;
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_state = std::ranges::count(graph.states, i, side) > 0;
    const Element plain = is_float(values[i].dtype()) ? Element::kFloat : Element::kInt;
    ports.push_back(
        {names[i],
         values[i],
         is_state,
         {"", is_state ? Element::kHalf : plain, held_shape(values[i].shape()), Reach::kHalf, is_state}});
  }
  return ports;
}

std::string fault_of_port(ir::Value value, bool is_input) {
  if (value.rank() > kMostAxes) return fmt::format("Core ML takes at most {} axes", kMostAxes);
  if (value.dtype() == DType::kUInt32 || value.dtype() == DType::kUInt64) return "Core ML has no such type";
  if (product(value.shape()) == 0) return "Core ML has no empty tensors";
  std::vector<std::string> unbounded;
  for (const ir::Size& extent : value.shape()) {
    if (is_input && !fits_int32(extent.range().max))
      unbounded.push_back(fmt::format("--dim {}=1..N", printable(extent.to_string())));
  }
  if (unbounded.empty()) return {};
  return fmt::format("Core ML needs a bound on each size: pass {}, or fix it with --shape",
                     fmt::join(unbounded, " "));
}

/// Those on shapes alone are left unsaid: they are many, and Core ML fails by itself where shapes do not fit.
void warn_of_checks(const ir::Graph& graph, const CompileOptions& options) {
  ir::GivenDimensions given;
  for (const ir::Value input : graph.body.parameters) given.add(input.shape());
  std::vector<std::string> messages;
  for_each_node(graph.body, [&](const ir::Node& node) {
    const auto* check = node.as<ir::Check>();
    if (check != nullptr && !given.determine(check->condition)) messages.push_back(edge::message_of(*check));
  });
  if (messages.empty() || !options.on_warning) return;
  options.on_warning(fmt::format(
      "Core ML cannot fail a call, so {} of the model's checks on values will not be made, such as: {}",
      messages.size(), printable(messages.front())));
}

class ModelWriter {
 public:
  ModelWriter(const ir::Graph& graph, bool in_halves)
      : graph_(graph),
        inputs_(ports_of(graph, graph.body.parameters, graph.input_names, &ir::StatePair::input)),
        outputs_(ports_of(graph, graph.body.results, graph.output_names, &ir::StatePair::output)) {
    shared_.in_halves = in_halves;
    shared_.has_states = !graph.states.empty();
  }

  void refuse_ports(std::vector<std::string>& refusals) const {
    for (const bool is_input : {true, false}) {
      const std::vector<Port>& ports = is_input ? inputs_ : outputs_;
      const char* role = is_input ? "input" : "output";
      if (std::ranges::all_of(ports, &Port::is_state))
        refusals.push_back(fmt::format("a model with no {}", role));
      for (const Port& port : ports) {
        const std::string fault = port.is_state ? "" : fault_of_port(port.value, is_input);
        if (fault.empty()) continue;
        refusals.push_back(fmt::format("the {} {}, which is {}: {}", role, in_quotes(port.source_name),
                                       printable(port.value.type().to_string()), fault));
      }
    }
  }

  ExportReport write(Description description, const std::filesystem::path& output) {
    name_ports();
    BlockWriter block(shared_, nullptr);
    const Variables parameters = read_inputs(block, description);
    block.write(graph_.body.nodes);
    const Variables results = write_outputs(block, description);
    const Version version = shared_.has_states ? kIos18 : kIos15;
    const std::string program = program_message(version.opset, parameters, block.finish({}, results));
    write_package(output, description.model_message(version.specification, program), shared_.weights);
    return {{}, shared_.operators};
  }

 private:
  /// A name that can stay as it is does so, whatever the others become.
  void name_ports() {
    for (const std::string_view name : kReservedNames) shared_.names.new_name(name);
    for (const bool only_unchanged : {true, false}) {
      for (std::vector<Port>* ports : {&inputs_, &outputs_}) {
        for (Port& port : *ports) {
          if (!port.variable.name.empty() || (port.is_state && (only_unchanged || ports == &outputs_)))
            continue;
          const bool can_stay = !shared_.names.names.contains(port.source_name) &&
                                edge::Ledger().new_name(port.source_name) == port.source_name;
          if (can_stay || !only_unchanged) port.variable.name = shared_.names.new_name(port.source_name);
        }
      }
    }
  }

  Variables read_inputs(BlockWriter& block, Description& description) {
    const std::vector<int> uses = passes::count_uses(graph_);
    Variables parameters;
    for (const Port& port : inputs_) {
      const Variable& x = parameters.emplace_back(port.variable);
      const Variable like{"", x.element, x.shape};
      if (port.is_state) {
        description.add_state(x);
        block.define(port.value, block.emit("read_state", like, {{"input", {x}}}));
        continue;
      }
      description.add_input(x, port.source_name, port.value);
      // Core ML wants each input to be read.
      block.define(port.value, uses[port.value.id()] > 0 ? x : block.emit("identity", like, {{"x", {x}}}));
    }
    return parameters;
  }

  Variables write_outputs(BlockWriter& block, Description& description) {
    Variables results;
    for (const Port& port : outputs_) {
      if (port.is_state) continue;
      const Variable x = block.tensor(port.value, port.variable.element);
      results.push_back(block.emit("identity", port.variable, {{"x", {x}}}));
      description.add_output(port.variable, port.source_name, port.value);
    }
    for (const ir::StatePair& pair : graph_.states) {
      // Core ML must see that the shape is the state's, which it cannot if sizes were computed on the way.
      const ir::Value value = outputs_[pair.output].value;
      const Variable next = block.reshaped(block.tensor(value, Element::kHalf), held_shape(value.shape()));
      block.emit_many("write_state", {}, {{"input", {inputs_[pair.input].variable}}, {"data", {next}}});
    }
    return results;
  }

  const ir::Graph& graph_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Shared shared_;
};

}  // namespace

ExportReport write(ir::Graph& graph, const CompileOptions& options, const std::filesystem::path& output) {
  if (!options.backends.empty()) fail("--backend is not for an .mlpackage: Core ML picks its own devices");
  if (options.precision != "fp32" && options.precision != "fp16")
    unsupported("there is no precision {}: an .mlpackage has fp32 or fp16", in_quotes(options.precision));
  const bool in_halves = options.precision == "fp16";
  Description description;
  description.add_metadata(kVersionKey, FERRULE_VERSION);
  description.add_metadata(kPrecisionKey, options.precision);
  for (size_t i = 0; i < graph.states.size(); ++i)
    description.add_metadata(fmt::format("{}{}", kHeldStateKey, i), graph.input_names[graph.states[i].input]);

  warn_of_checks(graph, options);
  encode_states(graph, in_halves);
  std::vector<std::string> refusals = lower(graph, in_halves);
  ModelWriter writer(graph, in_halves);
  writer.refuse_ports(refusals);
  if (!refusals.empty()) unsupported("Core ML cannot express:\n  {}", fmt::join(refusals, "\n  "));
  return writer.write(std::move(description), output);
}

}  // namespace ferrule::coreml
