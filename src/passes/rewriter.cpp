#include "passes/rewriter.h"

#include <algorithm>
#include <utility>

namespace ferrule::passes {

using namespace ir;

namespace {

void mark(const Values& values, std::vector<bool>& is_live) {
  for (const Value value : values) {
    if (value) is_live[value.id()] = true;
  }
}

void sweep(Block& block, std::vector<bool>& is_live) {
  mark(block.results, is_live);
  for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
    if (!(*node)->op->has_effect() &&
        std::ranges::none_of((*node)->outputs, [&](Value output) { return is_live[output.id()]; })) {
      *node = nullptr;
      continue;
    }
    mark((*node)->inputs, is_live);
    for (Block& region : (*node)->regions) sweep(region, is_live);
  }
  std::erase(block.nodes, nullptr);
}

}  // namespace

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> is_live(graph.value_count());
  sweep(graph.body, is_live);
  for (Node& node : graph.all_nodes()) {
    if (node.as<Constant>() != nullptr && !is_live[node.output().id()]) node.op = nullptr;
  }
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.value_count());
  const auto count = [&](const Values& values) {
    for (const Value value : values) {
      if (value) ++uses[value.id()];
    }
  };
  count(graph.body.results);
  for_each_node(graph.body, [&](const Node& node) {
    count(node.inputs);
    for (const Block& region : node.regions) count(region.results);
  });
  return uses;
}

void rewrite(Graph& graph, const Evaluator& evaluator, const Rule& rule) {
  {
    Rewriter rewriter(graph, evaluator, rule);
    graph.body.results = rewriter.visit(std::exchange(graph.body.nodes, {}), graph.body.results);
  }
  remove_dead_nodes(graph);
}

Rewriter::Rewriter(Graph& graph, const Evaluator& evaluator, const Rule& rule)
    : builder_(graph, evaluator), rule_(rule), uses_(count_uses(graph)), replacements_(graph.value_count()) {}

void Rewriter::replace(Value old, Value better) {
  if (better.dtype() != old.dtype() || better.rank() != old.rank()) {
    unsupported("internal error: a rewrite turned {} into {}", old.type().to_string(),
                better.type().to_string());
  }
  better = assume_shape(better, old.shape());
  replacements_[old.id()] = better;
  uses_.resize(builder_.graph().value_count(), 1);
  uses_[better.id()] += uses_[old.id()] - 1;
}

void Rewriter::update(Values& values) const {
  for (Value& value : values) {
    if (value && replacements_[value.id()]) value = replacements_[value.id()];
  }
}

Values Rewriter::visit(const std::vector<Node*>& nodes, Values results) {
  for (Node* node : nodes) {
    update(node->inputs);
    for (Block& region : node->regions) {
      region = builder_.region(region.parameters, [&] { return visit(region.nodes, region.results); });
    }
    builder_.keep(node);
    builder_.set_origin(node->origin);
    if (const Value better = rule_(*this, *node)) replace(node->output(), better);
  }
  update(results);
  return results;
}

Value through_transposes(Rewriter& rewriter, Value y, const std::function<Value(Value)>& change) {
  std::vector<const Node*> transposes;
  for (; y.made_by<Transpose>() != nullptr && rewriter.has_one_use(y); y = y.node()->input(0))
    transposes.push_back(y.node());
  Value result = rewriter.has_one_use(y) ? change(y) : Value();
  for (; result && !transposes.empty(); transposes.pop_back())
    result = rewriter.builder().add(transposes.back()->op, {result})[0];
  return result;
}

}  // namespace ferrule::passes
