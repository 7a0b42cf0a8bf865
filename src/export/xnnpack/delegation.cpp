#include "export/xnnpack/delegation.h"

#include <algorithm>
#include <set>

#include "compile/compile_graph.h"
#include "export/xnnpack/blob.h"
#include "export/xnnpack/support.h"
#include "ir/ops/attention.h"
#include "partition/assignment.h"
#include "partition/delegated.h"
#include "partition/partition.h"
#include "passes/passes.h"

namespace ferrule::xnnpack_export {
namespace {

/// In operations. The portable kernels are plain loops, so little work pays for a call.
constexpr int64_t kLeastWork = 256;

int64_t work_of(const ir::Node& node) {
  return (node.as<ir::Transpose>() != nullptr ? product(node.output().shape()) : node.op->flops(node))
      .typical();
}

}  // namespace

Delegation::Delegation(const ir::Graph& graph, const CompileOptions& options) {
  // A block's size is never the source's.
  if (!options.stream.empty()) return;
  std::vector<ir::Dimension> dimensions;
  for (size_t i = 0; i < graph.body.parameters.size(); ++i) {
    if (std::ranges::count(graph.states, i, &ir::StatePair::input) > 0) continue;
    for (const ir::Size& extent : graph.body.parameters[i].shape()) collect_dimensions(extent, dimensions);
  }
  for (ir::Dimension& dimension : dimensions) {
    if (dimension.range.min > 0 || options.dims.contains(dimension.name)) continue;
    dimension.range.min = 1;
    filled_.set(dimension.id, ir::Size(dimension));
  }
}

std::string Delegation::name() const { return std::string(pte::kXnnpackBackend); }

std::optional<std::string> Delegation::refusal(const ir::Node& node) const {
  if (!is_supported(node)) return "a blob cannot hold it";
  for (const ir::Values* values : {&node.inputs, &node.outputs}) {
    for (const ir::Value value : *values) {
      // A cache that starts empty is joined to what is new.
      const ir::Shape shape = !value ? ir::Shape() : value.shape();
      const ir::Size count = product(node.as<ir::Concat>() != nullptr ? shape : filled_(shape));
      if (count.range().min < 1) return "a tensor may be empty";
    }
  }
  return {};
}

TransferCost Delegation::transfer_cost() const {
  return {.flops_per_call = kLeastWork, .flops_per_byte = 0.01};
}

CompiledSubgraph Delegation::compile(ir::Graph& subgraph) const {
  ExportReport::Subgraph& entry = subgraphs_.emplace_back(ExportReport::Subgraph{name(), {}});
  std::set<const ir::Origin*> counted;
  for (const ir::Node* node : subgraph.body.nodes) {
    if (node->origin && !is_bookkeeping(*node) && counted.insert(node->origin.get()).second)
      ++entry.operators[node->origin->op];
  }
  return {.blob = write_blob(subgraph)};
}

void Delegation::partition(ir::Graph& graph) const {
  // Its products are delegated even where the handling of its mask is not.
  passes::decompose(graph, evaluate_constants,
                    [](const ir::Node& node) { return node.as<ir::Attention>() != nullptr; });
  ferrule::partition(graph, {{shared_from_this()}, {}, {}}, evaluate_constants);
}

std::optional<BlobCall> Delegation::call_for(const ir::Node& node) const {
  BlobCall call;
  if (const auto* delegated = node.as<Delegated>()) {
    if (delegated->backend != pte::kXnnpackBackend) return {};
    // The others only carry dimensions, which a blob has no use for.
    std::ranges::copy_if(node.inputs, std::back_inserter(call.inputs),
                         [](ir::Value input) { return input.dtype() == DType::kFloat32; });
    call.blob = delegated->blob;
    return call;
  }
  if (refusal(node) || work_of(node) < kLeastWork) return {};

  ir::Graph subgraph;
  {
    ir::Builder builder(subgraph);
    builder.set_origin(node.origin);
    ir::Values inputs = node.inputs;
    for (ir::Value& input : inputs) {
      if (!input) continue;
      if (input.constant() == nullptr) call.inputs.push_back(input);
      input = input.constant() != nullptr ? builder.constant(*input.constant())
                                          : subgraph.add_input("", input.type());
    }
    subgraph.add_output("", builder.add(node.op, inputs).front());
  }
  if (call.inputs.empty()) return {};
  Delegated compiled;
  CompiledSubgraph blob = compile(subgraph);
  compiled.take(blob);
  call.blob = compiled.blob;
  return call;
}

}  // namespace ferrule::xnnpack_export
