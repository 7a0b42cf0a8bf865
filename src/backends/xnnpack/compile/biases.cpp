#include "backends/xnnpack/compile/biases.h"

#include "backends/xnnpack/compile/refusals.h"
#include "passes/rewriter.h"

namespace ferrule::xnnpack {
namespace {

bool is_bias(ir::Value bias, ir::Value sum, ir::Value result) {
  return bias.constant() != nullptr && bias.rank() > 0 && result.shape() == sum.shape() &&
         bias.extent(-1) == sum.extent(-1) && product(bias.shape()) == sum.extent(-1);
}

}  // namespace

Biases::Biases(const ir::Graph& graph) {
  const std::vector<int> uses = passes::count_uses(graph);
  for (const ir::Node* node : graph.body.nodes) {
    if (node->outputs.empty()) continue;
    for (const auto& [sum, bias] : passes::operands_of(node->output(), BinaryKind::kAdd)) {
      if (sum.made_by<ir::MatMul>() == nullptr || dense_refusal(*sum.node()) || uses[sum.id()] != 1 ||
          !is_bias(bias, sum, node->output()))
        continue;
      biased_[sum.node()] = {node->output(), bias};
      absorbed_.insert(node);
    }
  }
}

passes::Pair Biases::result_and_bias(const ir::Node& product) const {
  const auto found = biased_.find(&product);
  return found != biased_.end() ? found->second : passes::Pair{product.output(), ir::Value()};
}

}  // namespace ferrule::xnnpack
