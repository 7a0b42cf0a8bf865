// Cuts a subgraph out of a graph, with the state that only it touches.
#include "partition/subgraph.h"

#include <algorithm>
#include <map>
#include <set>

#include "partition/delegated.h"
#include "passes/rewriter.h"

namespace ferrule {
namespace {

class Cut {
 public:
  Cut(ir::Graph& graph, const std::vector<ir::Node*>& nodes)
      : graph_(graph), nodes_(nodes), outside_uses_(passes::count_uses(graph)) {
    for (const ir::Node* node : nodes) {
      for (const ir::Value input : node->inputs) {
        if (!input) continue;
        --outside_uses_[input.id()];
        if (input.constant() == nullptr && !inside_.contains(input.id()) && taken_.insert(input.id()).second)
          inputs_.push_back(input);
      }
      for (const ir::Value output : node->outputs) inside_.insert(output.id());
    }
  }

  /// Takes each state of fixed shape that is read only here, and whose next value is made here.
  void take_states(const std::set<std::string>& shared) {
    for (size_t i = graph_.states.size(); i-- > 0;) {
      const auto [input, output, initial] = graph_.states[i];
      const ir::Value current = graph_.body.parameters[input];
      const ir::Value next = graph_.body.results[output];
      if (outside_uses_[current.id()] > 0 || !inside_.contains(next.id()) || current.type() != next.type() ||
          !constant_extents(current.shape()) || shared.contains(graph_.input_names[input]))
        continue;
      op_.states.insert(op_.states.begin(), {graph_.input_names[input], graph_.output_names[output],
                                             current.type(), next.type(), initial});
      states_.insert(states_.begin(), {current, next});
      --outside_uses_[next.id()];
      std::erase_if(inputs_, [&](ir::Value each) { return each.is(current); });
      remove_state(i);
    }
  }

  std::vector<BackendReport> hand_to(const CompileBackend& backend, int number) {
    for (const ir::Node* node : nodes_) {
      op_.total_flops = op_.total_flops + node->op->flops(*node);
      std::ranges::copy_if(node->outputs, std::back_inserter(outputs_),
                           [&](ir::Value output) { return outside_uses_[output.id()] > 0; });
    }
    for (const ir::Value output : outputs_) op_.types.push_back(output.type());
    const ir::Shape carried = dimensions_to_carry();
    ir::Graph subgraph;
    build(subgraph, carried);
    CompiledSubgraph compiled = backend.compile(subgraph);
    op_.take(compiled);
    op_.backend = backend.name();
    op_.number = number;

    passes::rewrite(graph_, nullptr, [&](passes::Rewriter& rewriter, const ir::Node& node) {
      if (&node != nodes_.back()) return ir::Value();
      rewriter.builder().set_origin(std::make_shared<ir::Origin>(origin_of_subgraph(nodes_)));
      for (const ir::Size& dimension : carried)
        inputs_.push_back(full(rewriter.builder(), {dimension, 0}, 0, DType::kUInt8));
      const ir::Values results = rewriter.builder().add(std::make_shared<Delegated>(op_), inputs_);
      for (size_t i = 0; i < results.size(); ++i) rewriter.replace(outputs_[i], results[i]);
      return ir::Value();
    });
    return compiled.inner;
  }

 private:
  void remove_state(size_t index) {
    const size_t input = graph_.states[index].input;
    const size_t output = graph_.states[index].output;
    const auto erase = [](auto& list, size_t place) {
      list.erase(list.begin() + static_cast<ptrdiff_t>(place));
    };
    erase(graph_.states, index);
    erase(graph_.body.parameters, input);
    erase(graph_.input_names, input);
    erase(graph_.body.results, output);
    erase(graph_.output_names, output);
    for (ir::StatePair& state : graph_.states) {
      state.input -= state.input > input ? 1 : 0;
      state.output -= state.output > output ? 1 : 0;
    }
  }

  /// The dimensions that no input has as an extent. Each reaches the subgraph as an input of shape
  /// [dimension, 0].
  ir::Shape dimensions_to_carry() const {
    std::vector<ir::Dimension> dimensions;
    for (const ir::Node* node : nodes_) collect_dimensions(*node, dimensions);
    ir::Shape carried;
    for (const ir::Dimension& dimension : dimensions) {
      const ir::Size size(dimension);
      if (std::ranges::none_of(inputs_,
                               [&](ir::Value input) { return std::ranges::count(input.shape(), size) > 0; }))
        carried.push_back(size);
    }
    return carried;
  }

  void build(ir::Graph& subgraph, const ir::Shape& carried) const {
    subgraph.name = graph_.name;
    subgraph.needs_denormals = graph_.needs_denormals;
    subgraph.share_dimensions_with(graph_);
    ir::Builder builder(subgraph);
    std::map<size_t, ir::Value> copies;
    const auto next_name = [](const char* role, const auto& names) {
      return fmt::format("{}_{}", role, names.size());
    };
    for (const ir::Value input : inputs_) {
      ir::Type type = input.type();
      for (ir::Size& extent : type.shape) {
        if (!extent.is_constant() && extent.as_dimension() == nullptr)
          extent = subgraph.new_dimension("", {0, extent.range().max});
      }
      copies[input.id()] =
          assume_shape(subgraph.add_input(next_name("input", subgraph.input_names), type), input.shape());
    }
    for (const ir::Size& dimension : carried)
      subgraph.add_input(next_name("input", subgraph.input_names), {DType::kUInt8, {dimension, 0}});
    for (size_t i = 0; i < states_.size(); ++i) {
      subgraph.states.push_back({subgraph.input_names.size(), outputs_.size() + i, op_.states[i].initial});
      copies[states_[i].first.id()] =
          subgraph.add_input(next_name("input", subgraph.input_names), op_.states[i].type);
    }

    for (const ir::Node* node : nodes_) {
      ir::Values inputs = node->inputs;
      for (ir::Value& input : inputs) {
        if (input)
          input = input.constant() != nullptr ? builder.constant(*input.constant()) : copies.at(input.id());
      }
      builder.set_origin(node->origin);
      const ir::Values outputs = builder.add(node->op, inputs);
      for (size_t i = 0; i < outputs.size(); ++i)
        copies[node->outputs[i].id()] = assume_shape(outputs[i], node->outputs[i].shape());
    }
    for (const ir::Value output : outputs_)
      subgraph.add_output(next_name("output", subgraph.output_names), copies.at(output.id()));
    for (const auto& state : states_)
      subgraph.add_output(next_name("output", subgraph.output_names), copies.at(state.second.id()));
  }

  ir::Graph& graph_;
  const std::vector<ir::Node*>& nodes_;
  std::vector<int> outside_uses_;
  std::set<size_t> inside_;
  std::set<size_t> taken_;
  ir::Values inputs_;
  ir::Values outputs_;
  std::vector<std::pair<ir::Value, ir::Value>> states_;
  Delegated op_;
};

}  // namespace

ir::Origin origin_of_subgraph(const std::vector<ir::Node*>& nodes) {
  std::vector<const ir::Origin*> origins;
  for (const ir::Node* node : nodes) {
    if (node->origin != nullptr) origins.push_back(node->origin.get());
  }
  const size_t count = std::set(origins.begin(), origins.end()).size();
  if (count < 2) return origins.empty() ? ir::Origin{"", "subgraph"} : *origins.front();
  return {origins.front()->name + " to " + origins.back()->name, fmt::format("{} nodes", count)};
}

void collect_dimensions(const ir::Node& node, std::vector<ir::Dimension>& dimensions) {
  for (const ir::Size& size : node.op->sizes()) collect_dimensions(size, dimensions);
  for (const ir::Values* values : {&node.inputs, &node.outputs}) {
    for (const ir::Value value : *values) {
      for (const ir::Size& extent : value ? value.shape() : ir::Shape())
        collect_dimensions(extent, dimensions);
    }
  }
}

std::vector<BackendReport> delegate(ir::Graph& graph, const std::vector<ir::Node*>& nodes,
                                    const CompileBackend& backend, int number,
                                    const std::set<std::string>& shared_states) {
  Cut cut(graph, nodes);
  if (backend.holds_state()) cut.take_states(shared_states);
  return cut.hand_to(backend, number);
}

}  // namespace ferrule
