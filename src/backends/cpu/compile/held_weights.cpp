#include "backends/cpu/compile/held_weights.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/ops/quantize.h"
#include "ir/queries.h"
#include "passes/rewriter.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

class WeightDelay {
 public:
  static void apply(Block& block) {
    WeightDelay delay(block);
    for (Node* node : std::exchange(block.nodes, {})) delay.visit(node);
    delay.place(block.results);
  }

 private:
  explicit WeightDelay(Block& block) : block_(block) {}

  bool can_wait(const Node& node) const {
    const auto waits = [&](Value x) { return x && waiting_.contains(x.node()); };
    const auto is_weight = [&](Value x) { return !x || x.constant() != nullptr || waits(x); };
    return !node.op->has_effect() && node.regions.empty() && std::ranges::all_of(node.inputs, is_weight) &&
           (node.as<Hold>() != nullptr || std::ranges::any_of(node.inputs, waits));
  }

  void visit(Node* node) {
    if (can_wait(*node)) {
      waiting_.insert(node);
      return;
    }
    place_needs_of(*node);
    for (Block& region : node->regions) apply(region);
    block_.nodes.push_back(node);
  }

  void place_needs_of(const Node& node) {
    place(node.inputs);
    for (const Block& region : node.regions) {
      for (const Node* inner : region.nodes) place_needs_of(*inner);
      place(region.results);
    }
  }

  /// Depth first, on a stack of its own, since a chain of nodes may be long.
  void place(const Values& values) {
    std::vector<Node*> path;
    const auto descend = [&](const Values& inputs) {
      const auto found =
          std::ranges::find_if(inputs, [&](Value x) { return x && waiting_.contains(x.node()); });
      if (found != inputs.end()) path.push_back(found->node());
      return found != inputs.end();
    };
    while (!path.empty() || descend(values)) {
      if (descend(path.back()->inputs)) continue;
      waiting_.erase(path.back());
      block_.nodes.push_back(path.back());
      path.pop_back();
    }
  }

  Block& block_;
  std::unordered_set<const Node*> waiting_;
};

}  // namespace

void release_held_weights(Graph& graph) {
  if (!any_node(graph.body, [](const Node& node) { return node.as<Hold>() != nullptr; })) return;
  WeightDelay::apply(graph.body);
  passes::rewrite(graph, nullptr, [](passes::Rewriter& /*rewriter*/, const Node& node) {
    return node.as<Hold>() != nullptr ? node.input(0) : Value();
  });
}

}  // namespace ferrule::cpu
