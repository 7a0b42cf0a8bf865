#pragma once

#include <string>
#include <vector>

#include "compile/backend.h"
#include "ir/op.h"

namespace ferrule {

/// A subgraph that a backend has taken.
struct Delegated final : ir::Op {
  /// A state that has left the outer graph.
  struct State {
    std::string input_name;
    std::string output_name;
    ir::Type type;
    std::optional<ir::Tensor> initial;
  };

  std::string backend;
  ir::Tensor blob;
  std::vector<ir::Type> types;
  std::vector<State> states;
  int nodes = 0;
  ir::Size total_flops;
  /// Sets apart two subgraphs that take the same inputs.
  int number = 0;

  std::string_view name() const override { return "delegate"; }
  std::string attributes() const override { return backend + " " + std::to_string(number); }
  std::vector<ir::Type> infer(const ir::Values& /*inputs*/, ir::Builder& /*builder*/) const override {
    return types;
  }
  bool has_effect() const override { return true; }
  ir::Size flops(const ir::Node& /*node*/) const override { return total_flops; }
};

/// Gives each node of the graph's body to the first backend that takes it, in as few subgraphs as the order
/// of the data allows. The rest, and all regions, stay for the CPU.
void partition(ir::Graph& graph, const std::vector<const CompileBackend*>& backends);

/// Replaces `nodes`, which are next to each other in the body, with one Delegated node.
void delegate(ir::Graph& graph, const std::vector<ir::Node*>& nodes, const CompileBackend& backend,
              int number);

/// The dimensions that a node's types and attributes depend on.
void collect_dimensions(const ir::Node& node, std::vector<ir::Dimension>& dimensions);

}  // namespace ferrule
