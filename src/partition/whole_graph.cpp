// Hands a backend a graph as it is, and builds the small graph that calls it.
#include <algorithm>

#include "ir/given_dimensions.h"
#include "ir/ops.h"
#include "partition/delegated.h"
#include "partition/subgraph.h"

namespace ferrule {
namespace {

/// What callers see of a graph. The backend may change anything as it compiles.
class Outside {
 public:
  explicit Outside(const ir::Graph& graph) : origin_(origin_of_subgraph(graph.body.nodes)) {
    std::vector<bool> is_state_input(graph.input_names.size());
    std::vector<bool> is_state_output(graph.output_names.size());
    for (const ir::StatePair& pair : graph.states) {
      is_state_input[pair.input] = is_state_output[pair.output] = true;
      op_.states.push_back({graph.input_names[pair.input], graph.output_names[pair.output],
                            graph.body.parameters[pair.input].type(),
                            graph.body.results[pair.output].type()});
    }
    for (size_t i = 0; i < is_state_input.size(); ++i) {
      if (is_state_input[i]) continue;
      inputs_.emplace_back(graph.input_names[i], graph.body.parameters[i].type());
      given_.add(inputs_.back().second.shape);
    }
    for (size_t i = 0; i < is_state_output.size(); ++i) {
      if (is_state_output[i]) continue;
      output_names_.push_back(graph.output_names[i]);
      op_.types.push_back(graph.body.results[i].type());
    }
    for_each_node(graph.body, [&](const ir::Node& node) {
      const ir::Size flops = node.op->flops(node);
      op_.total_flops = op_.total_flops + (given_.determine(flops) ? flops : flops.typical());
    });
  }

  void rebuild(ir::Graph& graph, const std::string& backend, CompiledSubgraph& compiled) {
    graph.body = {};
    graph.input_names.clear();
    graph.output_names.clear();
    graph.states.clear();
    ir::Builder builder(graph);
    for (const auto& [name, type] : inputs_) graph.add_input(name, type);
    builder.set_origin(std::make_shared<ir::Origin>(origin_));
    op_.backend = backend;
    op_.take(compiled);
    const bool is_early = std::ranges::all_of(
        op_.types, [&](const ir::Type& type) { return given_.determine_all(type.shape); });
    const ir::Values outputs = is_early ? builder.add(std::make_shared<Delegated>(op_), graph.body.parameters)
                                        : call_then_fetch(builder);
    for (size_t i = 0; i < outputs.size(); ++i) graph.add_output(output_names_[i], outputs[i]);
  }

 private:
  ir::Values call_then_fetch(ir::Builder& builder) {
    DelegatedOutputs fetch;
    op_.late_outputs = static_cast<int>(op_.types.size());
    fetch.types =
        std::exchange(op_.types, {{DType::kInt64, {op_.late_outputs, static_cast<int64_t>(kMaxRank)}}});
    const ir::Value extents = builder.add_one(op_, builder.graph().body.parameters);
    for (size_t i = 0; i < fetch.types.size(); ++i) {
      ir::Shape& shape = fetch.types[i].shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (given_.determine(shape[axis])) continue;
        ir::ReadSize read;
        read.dimension = builder.graph().new_dimension(shape[axis].to_string(), {0, shape[axis].range().max});
        shape[axis] = read.dimension;
        builder.add_one(read,
                        {slice(pick(extents, 0, static_cast<int64_t>(i)), 0, static_cast<int64_t>(axis), 1)});
      }
    }
    return builder.add(std::make_shared<DelegatedOutputs>(fetch), {extents});
  }

  ir::Origin origin_;
  std::vector<std::pair<std::string, ir::Type>> inputs_;
  std::vector<std::string> output_names_;
  ir::GivenDimensions given_;
  Delegated op_;
};

}  // namespace

std::vector<BackendReport> delegate_whole(ir::Graph& graph, const CompileBackend& backend) {
  Outside outside(graph);
  CompiledSubgraph compiled = backend.compile(graph);
  outside.rebuild(graph, backend.name(), compiled);
  return compiled.inner;
}

}  // namespace ferrule
