#include "compile/partition.h"

#include <algorithm>
#include <map>

#include "ir/ops/sizes.h"

namespace ferrule {
namespace {

/// Nothing moves past a node that binds a dimension, or whose regions use values that are not its inputs.
bool is_barrier(const ir::Node& node) { return !node.regions.empty() || node.as<ir::ReadSize>() != nullptr; }

/// 0 is the CPU, and backend i is i + 1.
size_t owner_of(const ir::Node& node, const std::vector<const CompileBackend*>& backends) {
  if (is_barrier(node) || node.op->has_effect()) return 0;
  // A subgraph learns its dimensions from its inputs' shapes, which cannot be negative.
  std::vector<ir::Dimension> dimensions;
  collect_dimensions(node, dimensions);
  if (std::ranges::any_of(dimensions, [](const ir::Dimension& dimension) { return dimension.range.min < 0; }))
    return 0;
  const auto taker =
      std::ranges::find_if(backends, [&](const CompileBackend* backend) { return !backend->refusal(node); });
  return taker != backends.end() ? static_cast<size_t>(taker - backends.begin()) + 1 : 0;
}

}  // namespace

void collect_dimensions(const ir::Node& node, std::vector<ir::Dimension>& dimensions) {
  for (const ir::Size& size : node.op->sizes()) collect_dimensions(size, dimensions);
  for (const ir::Values* values : {&node.inputs, &node.outputs}) {
    for (const ir::Value value : *values) {
      for (const ir::Size& extent : value ? value.shape() : ir::Shape())
        collect_dimensions(extent, dimensions);
    }
  }
}

void partition(ir::Graph& graph, const std::vector<const CompileBackend*>& backends) {
  if (backends.empty()) return;
  // Owners take turns, and a node runs in its owner's first turn that has all its inputs. So no cycle can
  // arise.
  const size_t owners = backends.size() + 1;
  std::vector<size_t> turn_of_value(graph.value_count());
  std::map<size_t, std::vector<ir::Node*>> turns;
  size_t earliest = 0;
  for (ir::Node* node : graph.body.nodes) {
    if (is_barrier(*node) && !turns.empty()) earliest = turns.rbegin()->first;
    size_t turn = earliest;
    for (const ir::Value input : node->inputs) turn = std::max(turn, input ? turn_of_value[input.id()] : 0);
    turn += (owner_of(*node, backends) + owners - turn % owners) % owners;
    if (is_barrier(*node)) earliest = turn;
    for (const ir::Value output : node->outputs) turn_of_value[output.id()] = turn;
    turns[turn].push_back(node);
  }

  graph.body.nodes.clear();
  for (const auto& [turn, nodes] : turns)
    graph.body.nodes.insert(graph.body.nodes.end(), nodes.begin(), nodes.end());
  int number = 0;
  for (const auto& [turn, nodes] : turns) {
    if (turn % owners != 0) delegate(graph, nodes, *backends[turn % owners - 1], number++);
  }
}

}  // namespace ferrule
