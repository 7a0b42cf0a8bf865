#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

void decompose(Graph& graph, const Evaluator& evaluator, const std::function<bool(const Node&)>& declines) {
  // A decomposition may itself hold composites.
  for (bool changed = true; changed;) {
    changed = false;
    rewrite(graph, evaluator, [&](Rewriter& rewriter, const Node& node) {
      const Values parts = declines(node) ? node.op->decompose(node) : Values();
      for (size_t i = 0; i < parts.size(); ++i) rewriter.replace(node.outputs[i], parts[i]);
      changed = changed || !parts.empty();
      return Value();
    });
  }
}

}  // namespace ferrule::passes
