// The compile half of a backend. runtime/backend.h has the run half, and docs/backends.md explains both.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/strides.h"

namespace ferrule {

/// What one backend took of a graph, and why it has not more.
struct BackendReport {
  struct Refusal {
    ir::Origin origin;
    std::string reason;
  };

  std::string name;
  int subgraphs = 0;
  int nodes = 0;
  /// At typical sizes.
  double flops = 0;
  std::vector<Refusal> refusals;
  std::vector<ir::Origin> taken;
};

struct CompiledSubgraph {
  /// What the run half loads.
  std::vector<std::byte> blob;
  /// For each input and output that is not state, or else empty: the order in which the run half wants its
  /// axes. It then sees the tensor transposed to that order, and dense.
  std::vector<ir::Order> input_orders;
  std::vector<ir::Order> output_orders;
  /// For a backend that delegates in its turn: what its own backends took, with "cpu" for itself.
  std::vector<BackendReport> inner;
};

/// The least work that pays for handing data over, beside doing that work on the CPU.
struct TransferCost {
  double flops_per_call = 0;
  double flops_per_byte = 0;
};

class CompileBackend {
 public:
  virtual ~CompileBackend() = default;

  /// The same as its run half's.
  virtual std::string name() const = 0;

  /// Why it cannot take this node, or nothing if it can. Constants are inputs, never nodes. A composite that
  /// it refuses is decomposed if it takes all the parts.
  virtual std::optional<std::string> refusal(const ir::Node& node) const = 0;

  /// Whether a subgraph may come with state, which the backend then keeps between calls.
  virtual bool holds_state() const { return false; }
  /// Whether, where every node is meant for it, it takes the graph as it is: with branches, loops, sizes that
  /// depend on data, and state of any shape.
  virtual bool takes_whole_graphs() const { return false; }
  virtual TransferCost transfer_cost() const { return {}; }

  /// The subgraph holds the nodes that it took, and also checks on sizes and slices that only rename an
  /// extent. A dimension that no input has comes as a uint8 input of shape [dimension, 0]. State comes last
  /// among the parameters and the results, has a fixed shape, and may have an initial value. It may rewrite
  /// the subgraph.
  virtual CompiledSubgraph compile(ir::Graph& subgraph) const = 0;
};

}  // namespace ferrule
