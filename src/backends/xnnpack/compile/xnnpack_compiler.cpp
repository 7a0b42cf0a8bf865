#include "backends/xnnpack/compile/xnnpack_compiler.h"

#include "backends/xnnpack/compile/cpu_form.h"
#include "backends/xnnpack/compile/nodes.h"
#include "backends/xnnpack/compile/refusals.h"
#include "passes/rewriter.h"

namespace ferrule::xnnpack {
namespace {

class XnnpackCompiler final : public CompileBackend {
 public:
  std::string name() const override { return "xnnpack"; }
  std::optional<std::string> refusal(const ir::Node& node) const override { return refusal_of(node); }
  /// On a core of some 25 GFLOP/s, a call took 0.15 us, and copying a byte at an edge 0.04 to 0.2 ns.
  TransferCost transfer_cost() const override { return {.flops_per_call = 4'000, .flops_per_byte = 2}; }

  CompiledSubgraph compile(ir::Graph& subgraph) const override {
    passes::remove_dead_nodes(subgraph);
    BlobBuilder blob(subgraph.body.parameters.size());
    Layouts layouts(subgraph, blob);
    lower_nodes(subgraph, layouts, blob);

    CompiledSubgraph compiled;
    for (const ir::Value input : subgraph.body.parameters)
      compiled.input_orders.push_back(layouts.order_of(input));
    for (const ir::Value output : subgraph.body.results) {
      compiled.output_orders.push_back(layouts.order_of(output));
      blob.add_output(layouts.elements(output, compiled.output_orders.back()));
    }
    const CpuForm cpu_form = compile_cpu_form(subgraph, compiled, layouts.weights());
    compiled.blob = blob.finish(cpu_form.file, cpu_form.weights);
    return compiled;
  }
};

}  // namespace

std::shared_ptr<const CompileBackend> make_compiler() { return std::make_shared<XnnpackCompiler>(); }

}  // namespace ferrule::xnnpack
