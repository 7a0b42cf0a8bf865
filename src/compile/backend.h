// The compile half of a backend. runtime/backend.h has the run half.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace ferrule {

class CompileBackend {
 public:
  virtual ~CompileBackend() = default;

  /// The same as its run half's.
  virtual std::string name() const = 0;

  /// Why it cannot take this node, or nothing if it can.
  virtual std::optional<std::string> refusal(const ir::Node& node) const = 0;

  /// Whether a subgraph may come with state, which the backend then keeps between calls.
  virtual bool holds_state() const = 0;

  /// The blob that its run half loads. The subgraph holds the nodes that it took, and also checks on sizes
  /// and slices that only rename an extent. Its state comes last among the parameters and the results.
  virtual std::vector<std::byte> compile(ir::Graph& subgraph) const = 0;
};

}  // namespace ferrule
