#include "import/onnx/functions.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "import/onnx/operators.h"
#include "import/onnx/schedule.h"
#include "ir/budget.h"

namespace ferrule::onnx {
namespace {

/// Each value in a function is named after all the calls that lead to it.
constexpr size_t kMostInlinedBytes = size_t{1} << 29;

void require_few(uint64_t nodes) {
  require_within(&ferrule_limits::nodes, nodes, "the model's functions expand to at least {} nodes");
}

/// The names of a model's values, and the room for new ones.
class ValueNames {
 public:
  explicit ValueNames(ModelDef& model) : made_(model.made_names) { note(model.graph); }

  std::string_view make(std::string_view call, std::string_view name) {
    charge(call.size() + name.size());
    return *made_.emplace_back(std::make_unique<std::string>(fmt::format("{}/{}", call, name)));
  }

  std::string_view make_unique(std::string_view call, std::string_view name) {
    std::string_view made = make(call, name);
    while (!taken_.insert(made).second) made = make(call, fmt::format("{}_{}", name, ++clashes_));
    return made;
  }

  void charge(size_t bytes) {
    spent_ += bytes;
    if (spent_ > kMostInlinedBytes)
      unsupported("once expanded, the names of the model's functions' values are too long");
  }

 private:
  void note(const GraphDef& graph) {
    for (const ValueDef& value : graph.inputs) taken_.insert(value.name);
    for (const ValueDef& value : graph.outputs) taken_.insert(value.name);
    for (const TensorDef& tensor : graph.initializers) taken_.insert(tensor.name);
    for (const NodeDef& node : graph.nodes) {
      taken_.insert(node.inputs.begin(), node.inputs.end());
      taken_.insert(node.outputs.begin(), node.outputs.end());
      for (const AttributeDef& attribute : node.attributes) {
        if (attribute.graph) note(*attribute.graph);
      }
    }
  }

  std::vector<std::unique_ptr<std::string>>& made_;
  std::unordered_set<std::string_view> taken_;
  size_t clashes_ = 0;
  size_t spent_ = 0;
};

/// One call's copy of its function's nodes.
class CallCopier {
 public:
  CallCopier(const NodeDef& call, const FunctionDef& function, ValueNames& names)
      : call_(call), function_(function), names_(names) {}

  std::vector<NodeDef> copy() {
    const std::vector<ValueDef>& inputs = function_.body.inputs;
    const std::vector<ValueDef>& outputs = function_.body.outputs;
    if (call_.inputs.size() > inputs.size() || call_.outputs.size() > outputs.size()) {
      fail("{}: it has {} inputs and {} outputs, but its function has {} and {}", describe(call_),
           call_.inputs.size(), call_.outputs.size(), inputs.size(), outputs.size());
    }
    Renaming renaming;
    for (size_t i = 0; i < inputs.size(); ++i)
      renaming[inputs[i].name] = i < call_.inputs.size() ? call_.inputs[i] : "";
    std::vector<NodeDef> nodes = function_.body.nodes;
    adapt(nodes, renaming);
    // An output may also be an input, or another output.
    for (size_t i = 0; i < call_.outputs.size(); ++i)
      nodes.push_back({call_.name,
                       "Identity",
                       "",
                       {renamed(outputs[i].name, renaming)},
                       {call_.outputs[i]},
                       {},
                       "",
                       kNewestOpset});
    return nodes;
  }

 private:
  using Renaming = std::unordered_map<std::string_view, std::string_view>;

  /// A function sees nothing of its caller's, so even a name that nothing produces is replaced.
  std::string_view renamed(std::string_view name, Renaming& renaming) {
    if (name.empty()) return name;
    const auto [entry, is_new] = renaming.try_emplace(name);
    if (is_new) entry->second = names_.make_unique(call_.name, name);
    return entry->second;
  }

  void adapt(std::vector<NodeDef>& nodes, Renaming& renaming) {
    // First, since a subgraph may use a value that is listed after it.
    for (NodeDef& node : nodes) {
      for (std::string_view& name : node.outputs) name = renamed(name, renaming);
    }
    for (NodeDef& node : nodes) {
      node.name = names_.make(call_.name, node.name);
      if (const auto opset = function_.opsets.find(node.domain); opset != function_.opsets.end())
        node.opset = opset->second;
      for (std::string_view& name : node.inputs) name = renamed(name, renaming);
      std::vector<AttributeDef> attributes;
      for (const AttributeDef& attribute : node.attributes) {
        if (std::optional<AttributeDef> value = resolve(attribute, renaming))
          attributes.push_back(std::move(*value));
      }
      node.attributes = std::move(attributes);
    }
  }

  /// Nothing for a reference that neither the call nor a default fills.
  std::optional<AttributeDef> resolve(const AttributeDef& attribute, const Renaming& renaming) {
    AttributeDef value = attribute;
    bool is_callers = false;
    if (!attribute.reference.empty()) {
      const auto given = std::ranges::find(call_.attributes, attribute.reference, &AttributeDef::name);
      const auto fallback = std::ranges::find(function_.defaults, attribute.reference, &AttributeDef::name);
      is_callers = given != call_.attributes.end();
      if (!is_callers && fallback == function_.defaults.end()) return std::nullopt;
      value = is_callers ? *given : *fallback;
      value.name = attribute.name;
    }
    names_.charge(sizeof(value) + sizeof(std::string_view) *
                                      (value.reals.size() + value.integers.size() + value.texts.size()));
    if (value.graph && !is_callers) value.graph = adapted(*value.graph, renaming);
    return value;
  }

  std::shared_ptr<GraphDef> adapted(const GraphDef& original, Renaming renaming) {
    // A default may be a graph that refers to itself.
    require_shallow(++depth_);
    auto graph = std::make_shared<GraphDef>(original);
    for (const ValueDef& input : graph->inputs) renaming.erase(input.name);
    for (const TensorDef& tensor : graph->initializers) renaming.erase(tensor.name);
    for (const NodeDef& node : graph->nodes) {
      for (const std::string_view output : node.outputs) renaming.erase(output);
    }
    for (ValueDef& input : graph->inputs) input.name = renamed(input.name, renaming);
    for (TensorDef& tensor : graph->initializers) tensor.name = renamed(tensor.name, renaming);
    adapt(graph->nodes, renaming);
    for (ValueDef& output : graph->outputs) output.name = renamed(output.name, renaming);
    --depth_;
    return graph;
  }

  const NodeDef& call_;
  const FunctionDef& function_;
  ValueNames& names_;
  int depth_ = 0;
};

class Inliner {
 public:
  explicit Inliner(ModelDef& model) : names_(model) {
    for (const FunctionDef& function : model.functions) {
      if (!functions_.emplace(Key{function.domain, function.name, function.overload}, &function).second)
        fail("the function {} is defined twice", in_quotes(function.name));
    }
  }

  void expand(std::vector<NodeDef>& nodes, int depth) {
    require_shallow(depth);
    std::vector<NodeDef> expanded;
    for (NodeDef& node : nodes) {
      // A graph that is handed to a function is copied for each use, which count() does not see.
      require_few(++nodes_seen_);
      throw_if_cancelled();
      // Before the call, since a graph that is handed to a function may call that function.
      for (const AttributeDef& attribute : node.attributes) {
        if (attribute.graph) expand(attribute.graph->nodes, depth + 1);
      }
      const auto found = functions_.find({node.domain, node.op, node.overload});
      if (found == functions_.end()) {
        expanded.push_back(std::move(node));
        continue;
      }
      if (!active_.insert(found->second).second)
        fail("{}: the function {} calls itself", describe(node), in_quotes(node.op));
      std::vector<NodeDef> body = CallCopier(node, *found->second, names_).copy();
      expand(body, depth + 1);
      active_.erase(found->second);
      std::ranges::move(body, std::back_inserter(expanded));
    }
    nodes = std::move(expanded);
  }

  /// At least how many nodes expand() would see, in far less time.
  int64_t count(const std::vector<NodeDef>& nodes, int depth) {
    require_shallow(depth);
    int64_t total = std::ssize(nodes);
    for (const NodeDef& node : nodes) {
      for (const AttributeDef& attribute : node.attributes) {
        if (attribute.graph) total = saturating_add(total, count(attribute.graph->nodes, depth + 1));
      }
      const auto found = functions_.find({node.domain, node.op, node.overload});
      if (found == functions_.end()) continue;
      const auto [known, is_new] = counts_.try_emplace(found->second, 0);
      if (is_new) known->second = count(found->second->body.nodes, depth + 1);
      total = saturating_add(total, known->second);
    }
    return total;
  }

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;

  ValueNames names_;
  uint64_t nodes_seen_ = 0;
  std::map<Key, const FunctionDef*> functions_;
  std::unordered_set<const FunctionDef*> active_;
  std::map<const FunctionDef*, int64_t> counts_;
};

}  // namespace

void inline_functions(ModelDef& model) {
  if (model.functions.empty()) return;
  Inliner inliner(model);
  require_few(static_cast<uint64_t>(inliner.count(model.graph.nodes, 0)));
  inliner.expand(model.graph.nodes, 0);
}

}  // namespace ferrule::onnx
