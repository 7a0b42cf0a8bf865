#include "partition/partition.h"

#include <algorithm>

#include "partition/assignment.h"
#include "partition/composites.h"
#include "partition/delegated.h"
#include "partition/subgraph.h"

namespace ferrule {
namespace {

/// The backend that every node is meant for, if there is one and it takes whole graphs.
const CompileBackend* taker_of_all(const ir::Graph& graph, const Placement& placement) {
  const CompileBackend* const first =
      placement.preferred.empty() ? nullptr : placement.preferred.front().get();
  std::set<const CompileBackend*> choices;
  for_each_node(graph.body, [&](const ir::Node& node) {
    if (is_bookkeeping(node)) return;
    // The kernel of a user's operator, and a nested program's state, belong to this process.
    if (node.as<Delegated>() != nullptr) choices.insert(nullptr);
    const Pin* pin = placement.pin_of(node);
    const CompileBackend* choice = pin != nullptr ? pin->backend.get() : first;
    choices.insert(choice != nullptr && choice->takes_whole_graphs() && !choice->refusal(node) ? choice
                                                                                               : nullptr);
  });
  const bool shares_state = std::ranges::any_of(graph.states, [&](const ir::StatePair& pair) {
    return placement.shared_states.contains(graph.input_names[pair.input]);
  });
  return choices.size() == 1 && !shares_state ? *choices.begin() : nullptr;
}

BackendReport measure_work(const std::vector<ir::Node*>& nodes) {
  BackendReport work;
  for_each_node(ir::Block{.nodes = nodes}, [&](const ir::Node& node) {
    work.nodes += is_bookkeeping(node) ? 0 : 1;
    if (!is_bookkeeping(node) && node.origin != nullptr) work.taken.push_back(*node.origin);
    work.flops += static_cast<double>(node.op->flops(node).typical());
  });
  work.subgraphs = work.nodes > 0 ? 1 : 0;
  return work;
}

class Reports {
 public:
  BackendReport& of(const std::string& name) {
    const auto found = std::ranges::find(all_, name, &BackendReport::name);
    return found != all_.end() ? *found : all_.emplace_back(BackendReport{name});
  }

  /// What a backend's own backends took is counted as theirs, under a name such as remote:vulkan.
  void add_subgraph(const std::string& name, const BackendReport& work,
                    const std::vector<BackendReport>& inner) {
    of(name).subgraphs += work.subgraphs;
    if (inner.empty()) add_work(of(name), work);
    for (const BackendReport& part : inner) {
      BackendReport& total = of(part.name == "cpu" ? name : name + ":" + part.name);
      add_work(total, part);
      total.subgraphs += part.name == "cpu" ? 0 : part.subgraphs;
    }
  }

  std::vector<BackendReport> finish() {
    of("cpu");
    std::stable_partition(all_.begin(), all_.end(),
                          [](const BackendReport& each) { return each.name != "cpu"; });
    return std::move(all_);
  }

 private:
  static void add_work(BackendReport& total, const BackendReport& part) {
    total.nodes += part.nodes;
    total.flops += part.flops;
    total.taken.insert(total.taken.end(), part.taken.begin(), part.taken.end());
    total.refusals.insert(total.refusals.end(), part.refusals.begin(), part.refusals.end());
  }

  std::vector<BackendReport> all_;
};

}  // namespace

std::vector<BackendReport> partition(ir::Graph& graph, const Placement& placement,
                                     const ir::Evaluator& evaluator) {
  if (placement.backends().empty()) return {};
  Reports reports;
  for (const CompileBackend* backend : placement.backends()) reports.of(backend->name());
  if (const CompileBackend* backend = taker_of_all(graph, placement)) {
    const BackendReport work = measure_work(graph.body.nodes);
    reports.add_subgraph(backend->name(), work, delegate_whole(graph, *backend));
    return reports.finish();
  }

  decompose_for_backends(graph, placement, evaluator);
  const Assignment assignment(graph, placement);
  for (const CompileBackend* backend : placement.backends())
    reports.of(backend->name()).refusals = assignment.refusals_of(*backend);
  const std::vector<Assignment::Turn> turns = assignment.turns();
  std::vector<BackendReport> work;
  graph.body.nodes.clear();
  for (const Assignment::Turn& turn : turns) {
    graph.body.nodes.insert(graph.body.nodes.end(), turn.nodes.begin(), turn.nodes.end());
    work.push_back(measure_work(turn.nodes));
  }
  for (size_t i = 0; i < turns.size(); ++i) {
    const CompileBackend* owner = turns[i].owner;
    if (owner == nullptr) {
      reports.add_subgraph("cpu", work[i], {});
    } else {
      reports.add_subgraph(
          owner->name(), work[i],
          delegate(graph, turns[i].nodes, *owner, static_cast<int>(i), placement.shared_states));
    }
  }
  return reports.finish();
}

}  // namespace ferrule
