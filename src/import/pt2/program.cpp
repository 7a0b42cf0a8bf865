#include "import/pt2/program.h"

#include <set>

#include "import/aten/effects.h"
#include "import/pt2/conditions.h"
#include "import/pt2/graph.h"
#include "import/pt2/names.h"
#include "import/pt2/weights.h"

namespace ferrule::pt2 {
namespace {

/// A minor version only adds kinds, and one that is unknown is refused where it is used.
constexpr int64_t kSchemaMajor = 8;

void require_known_schema(const Json& root) {
  const int64_t major = integer_of(member(member(root, "schema_version"), "major"));
  if (major == kSchemaMajor) return;
  unsupported(
      "the program has version {} of torch.export's schema, which is too {}: Ferrule reads version {}, which "
      "torch 2.9 to 2.13 write. Export the model with one of those, or pass the ExportedProgram itself to "
      "ferrule.compile",
      major, major > kSchemaMajor ? "new" : "old", kSchemaMajor);
}

std::string distinct(std::string name, std::set<std::string>& taken) {
  while (name.empty() || !taken.insert(name).second) name += '_';
  return name;
}

class ProgramReader {
 public:
  ProgramReader(Archive& archive, const std::string& model, const Json& root, aten::Program& program)
      : root_(root),
        module_(member(root, "graph_module")),
        graph_(member(module_, "graph")),
        program_(program),
        reader_(graph_, program.graph),
        conditions_(program, member(root, "range_constraints")),
        weights_(archive, model) {}

  void read(const Warn& warn) {
    read_user_inputs();
    conditions_.check_relations();
    if (const Json* guards = find_member(root_, "guards_code")) {
      for (const Json& guard : array_of(*guards)) {
        if (!conditions_.check_guard(string_of(guard)))
          warn(fmt::format("calls are not checked for {}, which the export assumes",
                           printable(string_of(guard))));
      }
    }
    read_outputs(reader_.read_nodes());
    read_weights();
    const Json* version = find_member(root_, "torch_version");
    program_.origin = {{"producer_name", "pytorch"}};
    if (version != nullptr) program_.origin.emplace_back("producer_version", string_of(*version));
  }

 private:
  const Json::array_t& specs(const std::string& key) const {
    return array_of(member(member(module_, "signature"), key));
  }

  void read_user_inputs() {
    std::vector<Choice> given;
    for (const Json& spec : specs("input_specs")) {
      if (const Choice choice(spec); choice.kind == "user_input" || choice.kind == "constant_input")
        given.push_back(choice);
    }
    const std::vector<std::string> names = input_names(module_);
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].kind == "user_input") {
        add_user_input(member(given[i].value, "arg"), i, names.size() == given.size() ? names[i] : "");
      } else {
        reader_.substitute(string_of(member(given[i].value, "name")),
                           reader_.argument(member(given[i].value, "value")));
      }
    }
  }

  void add_user_input(const Json& json, size_t position, const std::string& name) {
    const aten::Argument argument = reader_.argument(json);
    if (argument.as<aten::Reference>() == nullptr) return;
    const std::string& value = argument.as<aten::Reference>()->name;
    aten::InputSpec spec{aten::InputKind::kUserInput, distinct(name.empty() ? value : name, input_names_)};
    try {
      spec.is_number = Choice(json).kind == "as_sym_int";
      const Json& recorded =
          member(member(graph_, spec.is_number ? "sym_int_values" : "tensor_values"), value);
      spec.dtype = spec.is_number ? DType::kInt64 : dtype_of(member(recorded, "dtype"));
      if (spec.is_number) conditions_.add_integer(spec.target, value, recorded);
      if (!spec.is_number) spec.shape = conditions_.add_tensor(spec.target, value, member(recorded, "sizes"));
    } catch (const Error& error) {
      throw within("input " + in_quotes(spec.target), error);
    }
    conditions_.add_position(position, value);
    user_inputs_[value] = spec.target;
    program_.graph.inputs.push_back(value);
    program_.inputs.push_back(std::move(spec));
  }

  /// A module's tensor gives way to an argument of the same name.
  std::string name_of_weight(const std::string& name) const {
    return input_names_.contains(name) ? "self." + name : name;
  }

  void read_outputs(const std::vector<aten::Argument>& values) {
    const Json::array_t& outputs = specs("output_specs");
    if (outputs.size() != values.size()) invalid_file("the graph's outputs are not those of its signature");
    std::vector<aten::Argument> results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Choice spec(outputs[i]);
      if (spec.kind == "user_output" || spec.kind == "loss_output") {
        results.push_back(values[i]);
      } else if (spec.kind == "buffer_mutation" || spec.kind == "parameter_mutation") {
        const std::string& name =
            string_of(member(spec.value, spec.kind == "buffer_mutation" ? "buffer_name" : "parameter_name"));
        changed_.insert(name_of_weight(name));
        add_output({aten::OutputKind::kBufferMutation, name_of_weight(name)}, values[i]);
      } else if (spec.kind == "user_input_mutation") {
        add_output({aten::OutputKind::kUserInputMutation,
                    user_inputs_[string_of(member(spec.value, "user_input_name"))]},
                   values[i]);
      } else {
        unsupported("an output of the kind {} is not supported: export the model for inference",
                    in_quotes(spec.kind));
      }
    }
    const std::vector<std::string> names = output_names(module_, results.size());
    std::set<std::string> taken;
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].as<std::monostate>() == nullptr && results[i].as<std::string>() == nullptr)
        add_output({aten::OutputKind::kUserOutput, distinct(names[i], taken)}, results[i]);
    }
  }

  void add_output(aten::OutputSpec spec, const aten::Argument& value) {
    program_.outputs.push_back(std::move(spec));
    program_.graph.outputs.push_back(value);
  }

  /// Only those that are used.
  void read_weights() {
    std::set<std::string> used;
    const auto use = [&](const std::string& name) { used.insert(name); };
    for (const aten::Node& node : program_.graph.nodes) for_each_reference(node, use);
    for (const aten::Argument& output : program_.graph.outputs) for_each_reference(output, use);
    std::map<size_t, Weight> read;
    for (const Json& json : specs("input_specs")) {
      const Choice spec(json);
      if (spec.kind == "user_input" || spec.kind == "constant_input") continue;
      const aten::InputKind kind = kind_of_weight(spec.kind);
      const std::string& value = string_of(member(member(spec.value, "arg"), "name"));
      const std::string& name = string_of(member(spec.value, spec.kind + "_name"));
      if (!used.contains(value) && !changed_.contains(name_of_weight(name))) continue;
      const Weight& weight = read[program_.inputs.size()] = weights_.read(name);
      const ir::Tensor& tensor = weight.tensor;
      program_.graph.inputs.push_back(weight.is_complex ? pairs_behind(value) : value);
      program_.inputs.push_back({kind,
                                 name_of_weight(name),
                                 tensor.dtype(),
                                 {tensor.shape().begin(), tensor.shape().end()},
                                 tensor});
    }
    require_unshared_state(read);
  }

  /// The name of a new real input, of which the complex `value` is a view.
  std::string pairs_behind(const std::string& value) {
    const aten::Reference pairs{value + " pairs"};
    std::vector<aten::Node>& nodes = program_.graph.nodes;
    nodes.insert(nodes.begin(), {value, "aten::view_as_complex", {{pairs}}, {}, {aten::Reference{value}}});
    return pairs.name;
  }

  static aten::InputKind kind_of_weight(const std::string& kind) {
    if (kind == "parameter") return aten::InputKind::kParameter;
    if (kind == "buffer") return aten::InputKind::kBuffer;
    if (kind == "tensor_constant") return aten::InputKind::kConstantTensor;
    if (kind == "custom_obj")
      unsupported(
          "the program holds a pickled object, and Ferrule never unpickles: export a model that holds only "
          "tensors");
    unsupported("an input of the kind {} is not supported", in_quotes(kind));
  }

  /// Each state has memory of its own, so a change to one would not show in the other.
  void require_unshared_state(const std::map<size_t, Weight>& weights) const {
    const std::set<std::string> written = aten::inputs_written(program_.graph);
    for (const auto& [input, weight] : weights) {
      const std::string& name = program_.inputs[input].target;
      if (!written.contains(program_.graph.inputs[input]) && !changed_.contains(name)) continue;
      for (const auto& [other, other_weight] : weights) {
        if (other == input || !weight.overlaps(other_weight)) continue;
        unsupported("the program changes {}, which shares memory with {}: clone one, or slice it in forward",
                    in_quotes(name), in_quotes(program_.inputs[other].target));
      }
    }
  }

  const Json& root_;
  const Json& module_;
  const Json& graph_;
  aten::Program& program_;
  GraphReader reader_;
  Conditions conditions_;
  Weights weights_;
  std::set<std::string> input_names_;
  /// The users' names, by the graph's.
  std::map<std::string, std::string> user_inputs_;
  /// The tensors that outputs change.
  std::set<std::string> changed_;
};

}  // namespace

std::shared_ptr<const aten::Program> read_program(Archive& archive, const std::string& model,
                                                  const Warn& warn) {
  const std::string name = "models/" + model + ".json";
  const Json root = parse_json(text_of(archive.read(name)), in_quotes(name));
  require_known_schema(root);
  auto program = std::make_shared<aten::Program>();
  ProgramReader(archive, model, root, *program).read(warn);
  return program;
}

}  // namespace ferrule::pt2
