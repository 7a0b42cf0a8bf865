#include "import/pt2/graph.h"

#include <algorithm>
#include <limits>

#include "import/aten/complex.h"
#include "import/aten/schema.h"
#include "import/pt2/strides.h"

namespace ferrule::pt2 {
namespace {

using aten::Argument;

struct Wrapper {
  std::string_view target;
  /// Positions among its arguments.
  size_t body;
  size_t first_operand;
};

constexpr std::string_view kAutocast = "higher_order::wrap_with_autocast";
constexpr Wrapper kWrappers[] = {
    {"higher_order::wrap_with_set_grad_enabled", 1, 2},
    {kAutocast, 4, 5},
    {"higher_order::invoke_subgraph", 0, 2},
};

/// JSON has no numbers for the last three.
double real_of(const Json& json) {
  if (json.is_number()) return json.get<double>();
  const std::string& text = string_of(json);
  if (text == "Infinity") return std::numeric_limits<double>::infinity();
  if (text == "-Infinity") return -std::numeric_limits<double>::infinity();
  if (text != "NaN") invalid_file("{} is not a number", in_quotes(text));
  return std::numeric_limits<double>::quiet_NaN();
}

Argument name_among(std::initializer_list<const char*> names, const Json& json) {
  const int64_t number = integer_of(json);
  if (number < 1 || number > std::ssize(names))
    invalid_file("no layout or memory format has the number {}", number);
  return {std::string(names.begin()[number - 1])};
}

}  // namespace

void GraphReader::substitute(const std::string& name, Argument value) {
  // Either could double with each substitution.
  if (value.as<Argument::List>() != nullptr || value.as<std::shared_ptr<const aten::Graph>>() != nullptr)
    invalid_file("{} stands for a list or a graph, where one value is needed", in_quotes(name));
  substitutes_[name] = std::move(value);
}

Argument GraphReader::reference(const std::string& name) const {
  const auto found = substitutes_.find(name);
  return found != substitutes_.end() ? found->second : Argument{aten::Reference{prefix_ + name}};
}

Argument GraphReader::read_choice(const Json& json, int depth) const {
  const Choice choice(json);
  const std::string& kind = choice.kind;
  if (kind == "as_none") return {};
  if (kind == "as_name") return reference(string_of(choice.value));
  if (kind == "as_scalar_type") {
    const std::optional<DType> part = complex_part_of(choice.value);
    return part ? Argument{std::string(aten::complex_type_name(*part))} : Argument{dtype_of(choice.value)};
  }
  if (kind == "as_device") return {string_of(member(choice.value, "type"))};
  if (kind == "as_graph") return read_region(member(choice.value, "graph"), depth + 1);
  if (kind == "as_memory_format")
    return name_among({"contiguous_format", "channels_last", "channels_last_3d", "preserve_format"},
                      choice.value);
  if (kind == "as_layout")
    return name_among(
        {"sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc", "_mkldnn", "strided"},
        choice.value);
  if (kind == "as_complex") return read_complex(choice.value);
  if (kind == "as_custom_obj" || kind == "as_string_to_argument" || !kind.starts_with("as_"))
    unsupported("an argument of the kind {} is not supported", in_quotes(kind));
  return read_plain(choice.value, kind.starts_with("as_float"), depth + 1);
}

/// A node of its own makes the number, since an argument cannot be complex.
Argument GraphReader::read_complex(const Json& json) const {
  const aten::Reference result{fmt::format("{}complex {}", prefix_, into_.nodes.size())};
  into_.nodes.push_back({result.name,
                         "aten::complex",
                         {{real_of(member(json, "real"))}, {real_of(member(json, "imag"))}},
                         {},
                         {result}});
  return {result};
}

/// The other kinds are told by their JSON.
Argument GraphReader::read_plain(const Json& json, bool is_real, int depth) const {
  require_shallow(depth);
  if (json.is_array()) {
    Argument::List list;
    for (const Json& element : json) list.push_back(read_plain(element, is_real, depth + 1));
    return {std::move(list)};
  }
  if (is_real) return {real_of(json)};
  if (json.is_boolean()) return {json.get<bool>()};
  if (json.is_string()) return {string_of(json)};
  if (!json.is_object()) return {integer_of(json)};
  const Json* name = find_member(json, "name");
  return name != nullptr ? reference(string_of(*name)) : read_choice(json, depth);
}

Argument GraphReader::read_region(const Json& graph, int depth) const {
  require_shallow(depth);
  const auto region = std::make_shared<aten::Graph>();
  GraphReader reader(graph, *region, depth);
  reader.is_autocast_ = is_autocast_;
  for (const Json& input : array_of(member(graph, "inputs"))) {
    const Argument value = reader.argument(input);
    const auto* named = value.as<aten::Reference>();
    region->inputs.push_back(named != nullptr ? named->name
                                              : fmt::format("constant {}", region->inputs.size()));
  }
  region->outputs = reader.read_nodes();
  return {std::shared_ptr<const aten::Graph>(region)};
}

/// The type, sizes and strides of an argument that is one tensor.
const Json* GraphReader::recorded(const Json& argument) const {
  const Json* tensor = find_member(argument, "as_tensor");
  const Json* values = find_member(json_, "tensor_values");
  return tensor != nullptr && values != nullptr ? find_member(*values, string_of(member(*tensor, "name")))
                                                : nullptr;
}

std::vector<Argument> GraphReader::read_nodes() {
  for (const Json& json : array_of(member(json_, "nodes"))) {
    const Json* name = find_member(json, "name");
    aten::Node node{prefix_ + (name != nullptr ? string_of(*name) : std::to_string(into_.nodes.size())),
                    aten::canonical_target(string_of(member(json, "target")))};
    try {
      if (read_wrapper(json, node)) continue;
      read_node(json, node);
    } catch (const Error& error) {
      throw within(fmt::format("node {} ({})", in_quotes(node.name), printable(node.target)), error);
    }
    into_.nodes.push_back(std::move(node));
  }
  std::vector<Argument> outputs;
  for (const Json& output : array_of(member(json_, "outputs"))) outputs.push_back(argument(output));
  return outputs;
}

void GraphReader::read_node(const Json& json, aten::Node& node) {
  const Json::array_t& inputs = array_of(member(json, "inputs"));
  for (const Json& input : inputs) {
    constexpr int kPositional = 1;
    const std::string& name = string_of(member(input, "name"));
    const Json* kind = find_member(input, "kind");
    if (name.empty() || (kind != nullptr && integer_of(*kind) == kPositional)) {
      node.arguments.push_back(argument(member(input, "arg")));
    } else {
      node.keywords.emplace_back(name, argument(member(input, "arg")));
    }
  }
  const Json::array_t& outputs = array_of(member(json, "outputs"));
  Argument::List results;
  for (const Json& output : outputs) results.push_back(argument(output));
  // An operator that takes a graph always gives a list.
  const bool is_list = results.size() > 1 || find_member(json, "is_hop_single_tensor_return") != nullptr;
  if (!results.empty()) node.result = is_list ? Argument{results} : results[0];

  const Json* operand = inputs.empty() ? nullptr : recorded(member(inputs[0], "arg"));
  const Json* result = outputs.empty() ? nullptr : recorded(outputs[0]);
  node.copies = operand != nullptr && result != nullptr && had_to_copy(node.target, *operand, *result);
  if (operand != nullptr) memories_->follow(node, *operand, into_);
  if (is_autocast_ && result != nullptr && !is_list) cast_operands(node, json);
}

/// Autocast converts an operator's float operands to the type that it runs in, which its result shows.
void GraphReader::cast_operands(aten::Node& node, const Json& json) {
  const Json& result = member(*recorded(member(json, "outputs")[0]), "dtype");
  if (complex_part_of(result)) return;
  const DType dtype = dtype_of(result);
  const std::string name = node.target.substr(0, node.target.find('.'));
  // A view as another type reads its operand's bytes.
  const bool is_view = name == "aten::view" || name == "aten::view_copy";
  if (!is_float(dtype) || name.ends_with('_') || name == "aten::to" || is_view) return;
  const Json::array_t& inputs = array_of(member(json, "inputs"));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Json* operand = recorded(member(inputs[i], "arg"));
    if (operand == nullptr || complex_part_of(member(*operand, "dtype"))) continue;
    const DType own = dtype_of(member(*operand, "dtype"));
    if (own == dtype || !is_float(own)) continue;
    Argument& slot =
        i < node.arguments.size() ? node.arguments[i] : node.keywords[i - node.arguments.size()].second;
    const Argument cast{aten::Reference{fmt::format("{} operand {}", node.name, i)}};
    into_.nodes.push_back({node.name, "aten::_to_copy", {slot}, {{"dtype", {dtype}}}, cast});
    slot = cast;
  }
}

bool GraphReader::read_wrapper(const Json& json, const aten::Node& node) {
  const Wrapper* wrapper = std::ranges::find(kWrappers, node.target, &Wrapper::target);
  if (wrapper == std::end(kWrappers)) return false;
  const Json::array_t& inputs = array_of(member(json, "inputs"));
  if (inputs.size() < wrapper->first_operand) invalid_file("it has too few arguments");
  const Json& body = member(member(member(inputs[wrapper->body], "arg"), "as_graph"), "graph");
  const Json::array_t& parameters = array_of(member(body, "inputs"));
  if (parameters.size() != inputs.size() - wrapper->first_operand)
    invalid_file("its arguments are not its body's");

  require_shallow(depth_ + 1);
  GraphReader inner(body, into_, depth_ + 1);
  const GraphReader bare = inner;
  inner.prefix_ = node.name + "/";
  inner.memories_ = memories_;
  // Nested ones may be for different devices, and the recorded types are right under all.
  inner.is_autocast_ =
      is_autocast_ || (node.target == kAutocast && member(member(inputs[2], "arg"), "as_bool") == true);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Argument parameter = bare.argument(parameters[i]);
    if (const auto* named = parameter.as<aten::Reference>())
      inner.substitute(named->name, argument(member(inputs[wrapper->first_operand + i], "arg")));
  }
  const std::vector<Argument> results = inner.read_nodes();
  const Json::array_t& outputs = array_of(member(json, "outputs"));
  for (size_t i = 0; i < std::min(outputs.size(), results.size()); ++i) {
    const Argument output = bare.argument(outputs[i]);
    if (const auto* named = output.as<aten::Reference>()) substitute(named->name, results[i]);
  }
  return true;
}

}  // namespace ferrule::pt2
