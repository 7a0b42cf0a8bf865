#include "compile/random_keys.h"

#include <algorithm>
#include <utility>

#include "ir/ops.h"
#include "ir/ops/random.h"
#include "ir/queries.h"

namespace ferrule {
namespace {

bool has_draws(const ir::Block& block) {
  return any_node(block, [](const ir::Node& node) { return node.as<ir::Draw>() != nullptr; });
}

class DrawKeyer {
 public:
  explicit DrawKeyer(ir::Graph& graph) : builder_(graph) {}

  /// Appends the nodes to the block that is being built. Each counter is an int64 [1].
  void visit(const std::vector<ir::Node*>& nodes, const ir::Values& counters) {
    for (ir::Node* node : nodes) {
      builder_.set_origin(node->origin);
      if (node->as<ir::Draw>() != nullptr) add_key(*node, counters);
      for (ir::Block& region : node->regions) {
        if (has_draws(region)) visit_region(*node, region, counters);
      }
      builder_.keep(node);
    }
  }

 private:
  void add_key(ir::Node& node, ir::Values key) {
    const ir::Draw& draw = *node.as<ir::Draw>();
    key.push_back(builder_.constant(ir::Tensor::from_integers({draw.seed, keyed_++}, {2})));
    node.inputs = {concat(key, 0)};
    node.op = std::make_shared<ir::Random>(draw.random);
  }

  void visit_region(ir::Node& node, ir::Block& region, ir::Values counters) {
    const bool repeats = node.as<ir::Loop>() != nullptr;
    if (repeats) counters.push_back(carry_counter(node));
    region = builder_.region(region.parameters, [&] {
      visit(region.nodes, counters);
      if (repeats) region.results.push_back(counters.back() + 1);
      return region.results;
    });
  }

  /// Gives a loop one more value to carry, from 0, and returns it as the body sees it.
  ir::Value carry_counter(ir::Node& loop) {
    const ir::Value start = builder_.constant(ir::Tensor::from_integers({0}, {1}));
    auto op = std::make_shared<ir::Loop>(*loop.as<ir::Loop>());
    op->types.push_back(start.type());
    loop.op = std::move(op);
    loop.inputs.push_back(start);
    loop.outputs.push_back(builder_.graph().new_value(start.type(), &loop));
    return loop.regions[0].parameters.emplace_back(builder_.graph().new_value(start.type(), nullptr));
  }

  ir::Builder builder_;
  int64_t keyed_ = 0;
};

}  // namespace

void key_random_draws(ir::Graph& graph) {
  if (!has_draws(graph.body)) return;
  std::string name = "random_calls";
  while (std::ranges::count(graph.input_names, name) > 0) name += '_';
  graph.states.push_back({graph.body.parameters.size(), graph.body.results.size()});
  const ir::Value calls = graph.add_input(name, {DType::kInt64, {1}});

  const std::vector<ir::Node*> nodes = std::exchange(graph.body.nodes, {});
  DrawKeyer keyer(graph);
  graph.add_output("", calls + 1);
  keyer.visit(nodes, {calls});
}

}  // namespace ferrule
