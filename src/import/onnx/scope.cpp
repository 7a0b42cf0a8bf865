#include "import/onnx/scope.h"

#include <algorithm>

#include "custom/onnx_node.h"
#include "import/onnx/narrow_integers.h"
#include "import/onnx/operators.h"
#include "import/onnx/ops/control.h"
#include "ir/ops/control.h"

namespace ferrule::onnx {
namespace {

/// Each fork builds the rest of its graph twice, so without a bound their cost could be exponential.
constexpr int kMaxForks = 128;
/// Likewise a loop's body may be built many times, and with it each loop inside it.
constexpr size_t kMaxRebuiltNodes = size_t{1} << 20;

/// Blames later IR nodes on the same source node as before, when a subgraph is done or has failed.
class OriginGuard {
 public:
  explicit OriginGuard(ir::Builder& builder) : builder_(builder), origin_(builder.origin()) {}
  OriginGuard(const OriginGuard&) = delete;
  OriginGuard& operator=(const OriginGuard&) = delete;
  ~OriginGuard() { builder_.set_origin(std::move(origin_)); }

 private:
  ir::Builder& builder_;
  std::shared_ptr<const ir::Origin> origin_;
};

bool is_if(const NodeDef& node) { return node.domain.empty() && node.op == "If"; }

}  // namespace

Scope::Binding Scope::find(std::string_view name) {
  if (const auto bound = bindings_.find(name); bound != bindings_.end()) return bound->second;
  const auto initializer = schedule_.initializers.find(name);
  if (initializer == schedule_.initializers.end()) return parent_->find(name);
  Value& constant = context_.constants[initializer->second];
  if (constant) return {constant};
  const Value built = context_.tensors.build(context_.builder, *initializer->second);
  // Packed integers are unpacked by a node, which other regions cannot see.
  if (built.constant() != nullptr) constant = built;
  return {built};
}

Node Scope::begin(const NodeDef& definition) {
  context_.builder.set_origin(std::make_shared<const ir::Origin>(
      ir::Origin{std::string(definition.name), std::string(definition.op)}));
  context_.suspect = nullptr;
  for (const std::string_view input : definition.inputs) {
    if (!input.empty() && context_.suspect == nullptr) context_.suspect = find(input).suspect;
  }
  const Operator* known = find_operator(definition.domain, definition.op);
  const int64_t first_opset = known != nullptr ? known->first_opset : 1;
  return {definition, std::max(context_.model.opset_of(definition).value_or(0), first_opset), *this};
}

void Scope::bind_outputs(const NodeDef& definition, const Items& outputs) {
  for (size_t i = 0; i < definition.outputs.size(); ++i) {
    const std::string_view name = definition.outputs[i];
    if (!schedule_.used.contains(name)) continue;
    if (i >= outputs.size())
      fail("it has {} outputs, but gives only {}", definition.outputs.size(), outputs.size());
    bind(name, {outputs[i], context_.suspect});
  }
}

Items Scope::run(size_t first, const Continuation& rest) {
  for (size_t position = first; position < schedule_.nodes.size(); ++position) {
    const NodeDef& definition = *schedule_.nodes[position];
    if (parent_ == nullptr) {
      context_.done = std::max(context_.done,
                               static_cast<double>(position) / static_cast<double>(schedule_.nodes.size()));
    }
    context_.progress(context_.done);
    try {
      Node node = begin(definition);
      const Operator* known = find_operator(definition.domain, definition.op);
      const Items outputs = known != nullptr ? known->build(node) : custom::build_onnx_node(definition, node);
      node.require_understood();
      bind_outputs(definition, outputs);
    } catch (const ir::BranchRanksDiffer& error) {
      const std::string cause = within(describe(definition), error).what();
      if (!is_if(definition)) throw ir::BranchRanksDiffer(cause);
      return fork(position, rest, cause);
    } catch (const Error& error) {
      throw within(describe(definition), error);
    }
  }
  Items results;
  for (const std::string_view name : schedule_.results) results.push_back(find(name).item);
  for (const Item& result : results) {
    // Outside the region nothing would show that these are not 8-bit integers.
    if (parent_ != nullptr && narrow_type(result.tensor))
      unsupported("integers of under 8 bits, such as int4, cannot leave a branch or a loop");
  }
  return rest ? rest(results) : results;
}

Items Scope::run_subgraph(const Schedule& subgraph, const Items& arguments, const Continuation& rest) {
  const std::vector<ValueDef>& parameters = subgraph.graph->inputs;
  const auto has_default = [&](const ValueDef& input) { return subgraph.initializers.contains(input.name); };
  if (arguments.size() > parameters.size() ||
      !std::all_of(parameters.begin() + std::ssize(arguments), parameters.end(), has_default)) {
    fail("its graph has {} inputs, but is given {}", parameters.size(), arguments.size());
  }
  if (!context_.built.insert(&subgraph).second) context_.rebuilt_nodes += 1 + subgraph.nodes.size();
  if (context_.rebuilt_nodes > kMaxRebuiltNodes) unsupported("the model's loops expand to too many nodes");
  const OriginGuard guard(context_.builder);
  Scope inner(context_, subgraph, this);
  for (size_t i = 0; i < arguments.size(); ++i) inner.bind(parameters[i].name, {arguments[i]});
  return inner.run(0, rest);
}

// An If whose results differ in rank cannot be typed alone. So each branch takes in all that follows it, and
// a branch with which that cannot be typed becomes a run-time check. If the ranks at the end of this graph
// still differ, the error reaches the enclosing If, which forks in its turn.
Items Scope::fork(size_t position, const Continuation& rest, const std::string& cause) {
  const NodeDef& definition = *schedule_.nodes[position];
  if (++context_.forks > kMaxForks) {
    unsupported(
        "{}: too many branches give ranks that differ: settle their conditions with --shape or --const",
        describe(definition));
  }
  const Continuation after = [&](const Items& outputs) {
    bind_outputs(definition, outputs);
    return run(position + 1, rest);
  };
  Node node = begin(definition);
  try {
    Items results = build_if(
        node, [&](std::string_view branch) { return run_subgraph(node.subgraph(branch), {}, after); });
    node.require_understood();
    return results;
  } catch (const ir::BranchRanksDiffer&) {
    throw ir::BranchRanksDiffer(cause);
  }
}

}  // namespace ferrule::onnx
