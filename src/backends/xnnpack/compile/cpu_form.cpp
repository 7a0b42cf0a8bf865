#include "backends/xnnpack/compile/cpu_form.h"

#include "compile/compile_graph.h"
#include "ir/ops.h"

namespace ferrule::xnnpack {

using namespace ir;

CpuForm compile_cpu_form(const Graph& subgraph, const CompiledSubgraph& compiled,
                         const std::map<size_t, StoredWeight>& weights) {
  CpuForm form;
  Graph graph;
  graph.name = subgraph.name;
  graph.share_dimensions_with(subgraph);
  {
    Builder builder(graph);
    std::map<size_t, Value> copies;
    for (size_t i = 0; i < subgraph.body.parameters.size(); ++i) {
      const Value input = subgraph.body.parameters[i];
      const Order& order = compiled.input_orders[i];
      const Type type{input.dtype(), permuted(input.shape(), order)};
      copies[input.id()] = transpose(graph.add_input(subgraph.input_names[i], type), inverse(order));
    }
    const auto copy_of = [&](Value value) {
      if (!value || value.constant() == nullptr || copies.contains(value.id()))
        return value ? copies.at(value.id()) : value;
      const auto found = weights.find(value.id());
      if (found == weights.end()) return builder.constant(*value.constant());
      const StoredWeight& stored = found->second;
      const Value input =
          graph.add_input(fmt::format("weight_{}", form.weights.size()), {value.dtype(), stored.shape});
      form.weights.push_back(stored.tensor);
      return copies[value.id()] =
                 transpose(reshape(input, permuted(value.shape(), stored.order)), inverse(stored.order));
    };
    for (const Node* node : subgraph.body.nodes) {
      // The program around the subgraph makes the same checks.
      if (node->as<Check>() != nullptr) continue;
      Values inputs;
      for (const Value input : node->inputs) inputs.push_back(copy_of(input));
      builder.set_origin(node->origin);
      copies[node->output().id()] =
          assume_shape(builder.add(node->op, inputs).front(), node->output().shape());
    }
    for (size_t i = 0; i < subgraph.body.results.size(); ++i)
      graph.add_output(subgraph.output_names[i],
                       transpose(copy_of(subgraph.body.results[i]), compiled.output_orders[i]));
  }
  Draft draft;
  add_optimised_method(graph, {}, draft);
  form.file = write_to_bytes(std::move(draft));
  return form;
}

}  // namespace ferrule::xnnpack
