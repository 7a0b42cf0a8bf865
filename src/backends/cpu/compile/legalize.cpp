#include <algorithm>
#include <map>

#include "backends/cpu/compile/cpu_backend.h"
#include "backends/cpu/compile/held_weights.h"
#include "ir/ops/bit_cast.h"
#include "ir/ops/quantize.h"
#include "partition/delegated.h"
#include "passes/passes.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

bool computes_on_halves(const Node& node) {
  const bool only_moves = node.op->only_moves(0) || node.as<Pad>() != nullptr ||
                          node.as<Select>() != nullptr || node.as<Cast>() != nullptr ||
                          node.as<BitCast>() != nullptr || node.as<Delegated>() != nullptr ||
                          !node.regions.empty();
  return !only_moves &&
         std::ranges::any_of(node.inputs, [](Value input) { return input && is_half(input.dtype()); });
}

void widen_halves(Graph& graph, const Evaluator& evaluator) {
  // From one widened operator to the next, a value is not rounded.
  std::map<size_t, Value> unrounded;
  passes::rewrite(graph, evaluator, [&](passes::Rewriter& rewriter, const Node& node) {
    if (!computes_on_halves(node)) return Value();
    Values inputs = node.inputs;
    for (Value& input : inputs) {
      if (!input || !is_half(input.dtype())) continue;
      const auto found = unrounded.find(input.id());
      input = found != unrounded.end() ? found->second : cast(input, DType::kFloat32);
    }
    const Values wide = rewriter.builder().add(node.op, inputs);
    for (size_t i = 0; i < wide.size(); ++i) {
      const Value narrow = cast(wide[i], node.outputs[i].dtype());
      // A constant is shared with every equal one, which has no claim to this value's extra digits.
      if (narrow.constant() == nullptr && wide[i].made_by<Cast>() == nullptr)
        unrounded[narrow.id()] = wide[i];
      rewriter.replace(node.outputs[i], narrow);
    }
    return Value();
  });
}

bool lacks_kernel(const Node& node) {
  return node.input(0) && node.input(0).dtype() == DType::kFloat64 && node.as<Resize>() == nullptr;
}

bool has_quantised_nodes(const Graph& graph) {
  bool found = false;
  for_each_node(graph.body, [&](const Node& node) { found = found || is_quantised(node); });
  return found;
}

}  // namespace

void legalize(Graph& graph, const Evaluator& evaluator) {
  if (has_quantised_nodes(graph)) passes::decompose(graph, evaluator, is_quantised);
  widen_halves(graph, evaluator);
  passes::decompose(graph, evaluator, lacks_kernel);
  release_held_weights(graph);
}

}  // namespace ferrule::cpu
