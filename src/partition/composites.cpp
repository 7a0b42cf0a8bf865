#include "partition/composites.h"

#include <algorithm>
#include <set>

#include "passes/passes.h"

namespace ferrule {
namespace {

/// Tries the decomposition in a graph of its own.
bool takes_parts(const CompileBackend& backend, const ir::Graph& graph, const ir::Node& node,
                 const ir::Evaluator& evaluator) {
  if (!node.regions.empty() || node.op->has_effect()) return false;
  ir::Graph trial;
  trial.share_dimensions_with(graph);
  {
    ir::Builder builder(trial, evaluator);
    ir::Node& copy = *trial.new_node();
    copy.op = node.op;
    for (const ir::Value input : node.inputs) {
      const bool is_constant = input && input.constant() != nullptr;
      copy.inputs.push_back(is_constant ? builder.constant(*input.constant())
                            : input     ? trial.add_input("", input.type())
                                        : input);
    }
    for (const ir::Value output : node.outputs) copy.outputs.push_back(trial.new_value(output.type(), &copy));
    for (const ir::Value part : node.op->decompose(copy)) trial.add_output("", part);
  }
  if (trial.body.results.empty()) return false;
  passes::remove_dead_nodes(trial);
  return std::ranges::all_of(trial.body.nodes, [&](const ir::Node* part) {
    return part->as<ir::Check>() != nullptr ||
           (part->regions.empty() &&
            (!backend.refusal(*part) || takes_parts(backend, trial, *part, evaluator)));
  });
}

bool is_better_in_parts(const ir::Graph& graph, const ir::Node& node, const Placement& placement,
                        const ir::Evaluator& evaluator) {
  const Pin* pin = placement.pin_of(node);
  for (const auto& backend : pin != nullptr ? std::vector{pin->backend} : placement.preferred) {
    if (backend == nullptr || !backend->refusal(node)) return false;
    if (takes_parts(*backend, graph, node, evaluator)) return true;
  }
  return false;
}

}  // namespace

void decompose_for_backends(ir::Graph& graph, const Placement& placement, const ir::Evaluator& evaluator) {
  // What is in a region stays on the CPU, which wants it whole.
  std::set<const ir::Node*> in_regions;
  for (const ir::Node* node : graph.body.nodes) {
    for (const ir::Block& region : node->regions)
      for_each_node(region, [&](const ir::Node& inner) { in_regions.insert(&inner); });
  }
  passes::decompose(graph, evaluator, [&](const ir::Node& node) {
    return !in_regions.contains(&node) && is_better_in_parts(graph, node, placement, evaluator);
  });
}

}  // namespace ferrule
