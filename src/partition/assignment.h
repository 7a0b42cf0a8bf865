#pragma once

#include <map>
#include <string>
#include <vector>

#include "partition/placement.h"

namespace ferrule {

/// Gives each node of a graph's body an owner, and a turn in which it runs. Owners take turns in a fixed
/// order, and a node's inputs come from its own turn or earlier ones, so the turns are subgraphs with no
/// cycle.
class Assignment {
 public:
  /// Fails if a node is pinned to a backend that cannot take it.
  Assignment(const ir::Graph& graph, const Placement& placement);

  struct Turn {
    /// Null is the CPU.
    const CompileBackend* owner;
    std::vector<ir::Node*> nodes;
  };
  std::vector<Turn> turns() const;

  /// For each node that this backend does not get, and that no earlier choice took.
  std::vector<BackendReport::Refusal> refusals_of(const CompileBackend& backend) const;

 private:
  struct Entry {
    ir::Node* node = nullptr;
    /// The backends that would take it, best first.
    std::vector<const CompileBackend*> takers;
    std::map<const CompileBackend*, std::string> refusals;
    bool is_pinned = false;
    std::vector<size_t> producers;
    std::vector<size_t> users;
    size_t turn = 0;
    /// Set once, for a small fragment that can join a later subgraph.
    size_t not_before = 0;
  };

  /// Nodes of one turn that are joined by their data.
  using Fragment = std::vector<size_t>;

  void find_takers(Entry& entry, const Placement& placement);
  void link(const ir::Graph& graph);
  size_t owner_index(const Entry& entry) const;
  void schedule();
  std::vector<Fragment> fragments_of(const std::vector<size_t>& members) const;
  double surplus_flops(const Fragment& fragment, const TransferCost& cost) const;
  bool postpone(const Fragment& fragment);
  void give_up(const Fragment& fragment);
  /// False once every subgraph pays for its transfer.
  bool improve();

  std::vector<const CompileBackend*> backends_;
  /// Those that support every node that is not pinned elsewhere.
  std::vector<const CompileBackend*> complete_;
  std::vector<Entry> entries_;
  /// By value: the entries that read it, with one past the last for the graph's results.
  std::vector<std::vector<size_t>> readers_;
};

/// Whether a node only checks or reads sizes, and so counts for no backend.
bool is_bookkeeping(const ir::Node& node);

}  // namespace ferrule
