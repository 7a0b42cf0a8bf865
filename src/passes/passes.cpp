#include "passes/passes.h"

#include "ir/verify.h"

namespace ferrule::passes {

void optimize(ir::Graph& graph, const ir::Evaluator& evaluator) {
  struct Pass {
    const char* name;
    ir::Value (*rule)(Rewriter&, const ir::Node&);
  };
  // Patterns are recognised after arithmetic has one spelling, and before their constants are folded away.
  constexpr Pass kPasses[] = {
      {"simplify_arithmetic", simplify_arithmetic},
      {"scatter_to_concat", scatter_to_concat},
      {"slice_through_concat", slice_through_concat},
      {"recognize_activations", recognize_activations},
      {"recognize_norms", recognize_norms},
      {"recognize_attention", recognize_attention},
      {"fold_into_norm", fold_into_norm},
      {"fold_into_conv", fold_into_conv},
      {"fold_padding", fold_padding},
  };
  for (const Pass& pass : kPasses) {
    rewrite(graph, evaluator, pass.rule);
    ir::verify(graph, pass.name);
  }
}

}  // namespace ferrule::passes
