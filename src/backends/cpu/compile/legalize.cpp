#include "backends/cpu/compile/cpu_backend.h"
#include "backends/cpu/compile/held_weights.h"
#include "ir/ops/quantize.h"
#include "ir/queries.h"
#include "partition/delegated.h"
#include "passes/passes.h"
#include "passes/widen_halves.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

bool lacks_kernel(const Node& node) {
  return node.input(0) && node.input(0).dtype() == DType::kFloat64 && node.as<Resize>() == nullptr;
}

}  // namespace

bool has_quantised_nodes(const Graph& graph) { return any_node(graph.body, is_quantised); }

void legalize(Graph& graph, const Evaluator& evaluator) {
  if (has_quantised_nodes(graph)) passes::decompose(graph, evaluator, is_quantised);
  passes::widen_halves(graph, evaluator, [](const Node& node) { return node.as<Delegated>() != nullptr; });
  passes::decompose(graph, evaluator, lacks_kernel);
  release_held_weights(graph);
}

}  // namespace ferrule::cpu
