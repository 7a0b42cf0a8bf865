#include "compile/compile_graph.h"

#include "backends/cpu/compile/cpu_backend.h"
#include "compile/partition.h"
#include "ir/verify.h"
#include "passes/passes.h"

namespace ferrule {

void add_method(ir::Graph& graph, const GraphOptions& options, Draft& draft) {
  passes::remove_dead_nodes(graph);
  verify(graph, "import");
  if (options.optimize) passes::optimize(graph, evaluate_constants);
  partition(graph, options.backends);
  cpu::legalize(graph, evaluate_constants);
  if (options.optimize) cpu::fuse_epilogues(graph, evaluate_constants);
  verify(graph, "the CPU's rewrites");
  draft.methods.push_back(cpu::lower(graph, draft.weights, options.optimize));
}

std::vector<ir::Tensor> evaluate_constants(ir::Graph& graph) {
  cpu::legalize(graph, nullptr);
  Draft draft;
  draft.methods.push_back(cpu::lower(graph, draft.weights, /*fuse=*/false));
  ferrule_load_options options{sizeof(options)};
  options.isa = "baseline";
  options.weight_check = FERRULE_CHECK_NO_WEIGHTS;
  Instance instance(load_draft(std::move(draft), &options));
  instance.run({});

  std::vector<ir::Tensor> results;
  for (size_t i = 0; i < graph.body.results.size(); ++i) {
    const ferrule_tensor output = instance.output(i);
    const auto* first = static_cast<const std::byte*>(output.data);
    results.emplace_back(
        static_cast<DType>(output.dtype), std::vector<int64_t>(output.shape, output.shape + output.rank),
        std::vector<std::byte>(first, first + element_count(output) * ferrule_dtype_size(output.dtype)));
  }
  return results;
}

}  // namespace ferrule
