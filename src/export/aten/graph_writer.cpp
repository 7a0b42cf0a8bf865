#include "export/aten/graph_writer.h"

#include <algorithm>

#include "export/aten/table.h"

namespace ferrule::edge {

using aten::Argument;

namespace {

Argument named(std::string name) { return {aten::Reference{std::move(name)}}; }

/// Adds the names that a graph uses and does not define, each once.
void collect_free_names(const aten::Graph& graph, std::vector<std::string>& free_names) {
  std::set<std::string> known(graph.inputs.begin(), graph.inputs.end());
  known.insert(free_names.begin(), free_names.end());
  for (const aten::Node& node : graph.nodes) {
    for_each_reference(node, [&](const std::string& name) {
      if (known.insert(name).second) free_names.push_back(name);
    });
    for_each_reference(node.result, [&](const std::string& name) { known.insert(name); });
  }
}

}  // namespace

std::string message_of(const ir::Check& check) {
  std::string text;
  auto value = check.values.begin();
  for (const char letter : check.message) {
    const bool is_value = letter == ir::Check::kPlaceholder && value != check.values.end();
    text += is_value ? (value++)->to_string() : std::string(1, letter);
  }
  return text;
}

std::string Ledger::new_name(std::string_view stem) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  std::string base(stem.empty() || is_digit(stem.front()) ? "x" : "");
  for (const char letter : stem) {
    const bool is_letter = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
    base += is_letter || is_digit(letter) ? letter : '_';
  }
  std::string name = base;
  while (!names.try_emplace(name, 1).second) name = fmt::format("{}_{}", base, names[base]++);
  return name;
}

GraphWriter::GraphWriter(Ledger& ledger, GraphWriter* outer)
    : ledger_(ledger),
      outer_(outer),
      sizes_([this](std::string_view target, Argument::List arguments,
                    const Size& size) { return append_number(target, std::move(arguments), size); },
             [this](const ir::Dimension& wanted) { return dimension(wanted); }) {}

std::string GraphWriter::add_input(Value value, std::string_view stem) {
  define(value, graph_.inputs.emplace_back(ledger_.new_name(stem)));
  return graph_.inputs.back();
}

aten::Graph GraphWriter::write(const std::vector<ir::Node*>& nodes, const Values& results) {
  for (const ir::Node* node : nodes) write_node(*node);
  origin_ = nullptr;
  // No output may share the memory of an input, or of another output.
  std::set<size_t> fresh;
  for (const ir::Node* node : nodes) {
    if (node->as<AtenCall>() == nullptr && node->regions.empty()) continue;
    for (const Value output : node->outputs) fresh.insert(output.id());
  }
  for (const Value result : results) {
    const Argument made = tensor(result);
    graph_.outputs.push_back(
        fresh.erase(result.id()) > 0 ? made : append_tensor("aten::clone", {made}, result.type()));
  }
  return std::move(graph_);
}

void GraphWriter::write_node(const ir::Node& node) {
  origin_ = node.origin;
  if (const auto* call = node.as<AtenCall>()) {
    write_call(node, *call);
  } else if (const auto* check = node.as<ir::Check>()) {
    write_assertion(check->condition, message_of(*check));
  } else if (const auto* read = node.as<ir::ReadSize>()) {
    const ir::Dimension& bound = *read->dimension.as_dimension();
    const Argument number =
        append_number("aten::_local_scalar_dense", {tensor(node.input(0))}, read->dimension);
    dimensions_[bound.id].number = number;
    // As sizes these conditions would fold, since a dimension is taken to lie within its range.
    const auto require = [&](std::string_view relation, int64_t limit, std::string_view side) {
      const Argument holds = append_number(relation, {number, {limit}}, 1);
      append("aten::_assert_scalar",
             {holds, {fmt::format("{} is {} {}", printable(bound.name), side, limit)}});
    };
    if (bound.range.min != kInt64Min) require("_operator::ge", bound.range.min, "under");
    if (bound.range.max != kInt64Max) require("_operator::le", bound.range.max, "over");
  } else {
    write_regions(node);
  }
}

void GraphWriter::write_assertion(const Size& condition, const std::string& message) {
  if (asserted_.insert(condition.digest()).second)
    append("aten::_assert_scalar", {sizes_.truth(condition), {message}});
}

void GraphWriter::write_call(const ir::Node& node, const AtenCall& call) {
  size_t next_input = 0;
  Argument::List arguments;
  for (const Given& given : call.arguments) arguments.push_back(argument(given, node, next_input));
  std::vector<std::pair<std::string, Argument>> keywords;
  for (const auto& [name, given] : call.keywords)
    keywords.emplace_back(name, argument(given, node, next_input));
  aten::Node& written = append(call.target, std::move(arguments));
  written.keywords = std::move(keywords);
  if (call.gives_tuple) {
    name_tuple(written, node.outputs);
  } else {
    written.result = define(node.output(), written.name);
  }
}

void GraphWriter::write_regions(const ir::Node& node) {
  std::vector<aten::Graph> graphs;
  if (node.as<ir::Loop>() != nullptr) graphs.push_back(loop_condition(node.regions.front()));
  for (const ir::Block& region : node.regions) graphs.push_back(write_region(region));
  std::vector<std::string> free_names;
  for (const aten::Graph& graph : graphs) collect_free_names(graph, free_names);

  Argument::List arguments;
  for (aten::Graph& graph : graphs) {
    graph.inputs.insert(graph.inputs.end(), free_names.begin(), free_names.end());
    arguments.push_back({std::make_shared<const aten::Graph>(std::move(graph))});
  }
  Argument::List inputs;
  // torch lets no two inputs of an inner graph share their memory.
  std::set<std::string> passed;
  if (node.as<ir::If>() == nullptr) passed.insert(free_names.begin(), free_names.end());
  for (const Value input : node.inputs) {
    const Argument given = tensor(input);
    const bool is_new = passed.insert(given.as<aten::Reference>()->name).second;
    inputs.push_back(is_new ? given : append_tensor("aten::clone", {given}, input.type()));
  }
  std::string_view target = "higher_order::while_loop";
  if (const auto* scan = node.as<Scan>()) {
    target = "higher_order::scan";
    const auto sequences = inputs.begin() + static_cast<ptrdiff_t>(scan->carried);
    arguments.push_back({Argument::List(inputs.begin(), sequences)});
    arguments.push_back({Argument::List(sequences, inputs.end())});
  } else if (node.as<ir::If>() != nullptr) {
    target = "higher_order::cond";
    arguments.insert(arguments.begin(), inputs.front());
  } else {
    arguments.push_back({std::move(inputs)});
  }
  Argument::List captured;
  for (std::string& name : free_names) captured.push_back(named(std::move(name)));
  arguments.push_back({std::move(captured)});
  name_tuple(append(target, std::move(arguments)), node.outputs);
}

aten::Graph GraphWriter::write_region(const ir::Block& block) {
  GraphWriter inner(ledger_, this);
  for (const Value parameter : block.parameters) inner.add_input(parameter, "carried");
  return inner.write(block.nodes, block.results);
}

aten::Graph GraphWriter::loop_condition(const ir::Block& body) {
  return write_region({body.parameters, {}, {body.parameters.front()}});
}

Argument GraphWriter::argument(const Given& given, const ir::Node& node, size_t& next_input) {
  return std::visit(
      [&]<class T>(const T& held) -> Argument {
        if constexpr (std::is_same_v<T, Value>) {
          return tensor(node.inputs[next_input++]);
        } else if constexpr (std::is_same_v<T, Size>) {
          return sizes_.number(held);
        } else if constexpr (std::is_same_v<T, Given::List>) {
          Argument::List list;
          for (const Given& element : held) list.push_back(argument(element, node, next_input));
          return {std::move(list)};
        } else {
          return {held};
        }
      },
      given.value);
}

Argument GraphWriter::tensor(Value value) {
  for (const GraphWriter* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->values_.find(value.id()); found != scope->values_.end())
      return found->second;
  }
  return values_[value.id()] = constant(value);
}

Argument GraphWriter::constant(Value value) {
  // A larger one that repeats its elements is stored without the repeats.
  constexpr int64_t kMostRepeated = 1024;
  const ir::Tensor& whole = *value.constant();
  const ir::Tensor stored = whole.count() > kMostRepeated ? whole.compact() : whole;
  std::string& name = ledger_.constant_names[value.id()];
  if (name.empty()) {
    name = ledger_.new_name("constant");
    ledger_.constants.emplace_back(name, stored);
    ledger_.translation.tensors[name] = {stored.dtype(), ir::to_shape(stored.shape())};
  }
  if (stored.shape() == whole.shape()) return named(name);
  Argument::List extents;
  for (const int64_t extent : whole.shape()) extents.push_back({extent});
  return append_tensor("aten::expand_copy", {named(name), {std::move(extents)}}, value.type());
}

Argument GraphWriter::dimension(const ir::Dimension& dimension) {
  const auto found = dimensions_.find(dimension.id);
  if (found == dimensions_.end()) {
    if (outer_ == nullptr)
      unsupported("internal error: nothing gives the size {}", in_quotes(dimension.name));
    return outer_->dimension(dimension);
  }
  Binding& binding = found->second;
  if (binding.number.as<aten::Reference>() == nullptr)
    binding.number = append_number("aten::sym_size.int", {binding.tensor, {binding.axis}}, Size(dimension));
  return binding.number;
}

bool GraphWriter::knows(int dimension) const {
  return dimensions_.contains(dimension) || (outer_ != nullptr && outer_->knows(dimension));
}

Argument GraphWriter::define(Value value, const std::string& name) {
  ledger_.translation.tensors[name] = value.type();
  for (int axis = 0; axis < value.rank(); ++axis) {
    const ir::Dimension* extent = value.extent(axis).as_dimension();
    if (extent != nullptr && !knows(extent->id)) dimensions_[extent->id] = {named(name), axis, {}};
  }
  return values_[value.id()] = named(name);
}

aten::Node& GraphWriter::append(std::string_view target, Argument::List arguments) {
  std::string_view stem = target.substr(target.rfind(':') + 1);
  stem = stem.substr(0, stem.find('.'));
  while (stem.starts_with('_')) stem.remove_prefix(1);
  aten::Node& node = graph_.nodes.emplace_back();
  node.name = ledger_.new_name(stem);
  node.target = target;
  node.arguments = std::move(arguments);
  if (origin_) ledger_.translation.origins[node.name] = origin_;
  return node;
}

Argument GraphWriter::append_tensor(std::string_view target, Argument::List arguments, const ir::Type& type) {
  aten::Node& node = append(target, std::move(arguments));
  ledger_.translation.tensors[node.name] = type;
  return node.result = named(node.name);
}

Argument GraphWriter::append_number(std::string_view target, Argument::List arguments, const Size& size) {
  aten::Node& node = append(target, std::move(arguments));
  ledger_.translation.numbers[node.name] = size;
  return node.result = named(node.name);
}

void GraphWriter::name_tuple(aten::Node& written, const Values& outputs) {
  Argument::List parts;
  for (const Value output : outputs) parts.push_back(define(output, ledger_.new_name("getitem")));
  written.result = {std::move(parts)};
}

}  // namespace ferrule::edge
