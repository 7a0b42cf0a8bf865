#include "compile/compile_graph.h"

#include "backends/cpu/compile/cpu_backend.h"
#include "compile/partition.h"
#include "compile/random_keys.h"
#include "ferrule/compiler.hpp"
#include "ir/verify.h"
#include "passes/passes.h"

namespace ferrule {
namespace {

auto stored_properties(const std::vector<std::pair<std::string, std::string>>& entries) {
  std::vector<std::unique_ptr<fb::PropertyT>> properties;
  for (const auto& [key, value] : entries) {
    fb::PropertyT& property = *properties.emplace_back(std::make_unique<fb::PropertyT>());
    property.key = key;
    property.value = value;
  }
  return properties;
}

}  // namespace

std::vector<std::string> rewrite_names() {
  std::vector<std::string> names;
  for (const passes::Pass& pass : passes::all_passes()) names.emplace_back(pass.name);
  names.emplace_back("fuse_epilogues");
  names.emplace_back("fuse_chains");
  return names;
}

void add_method(ir::Graph& graph, const GraphOptions& options, Draft& draft) {
  const auto report = [&](std::string_view stage, double done) {
    if (options.on_progress) options.on_progress(stage, done);
  };
  // Asked once for each of rewrite_names(), in that order.
  size_t rewrites_seen = 0;
  const auto allows_next_rewrite = [&] {
    return rewrites_seen++ < options.rewrite_limit && options.optimize;
  };

  key_random_draws(graph);
  passes::remove_dead_nodes(graph);
  verify(graph, "import");
  for (const passes::Pass& pass : passes::all_passes()) {
    report("optimising",
           static_cast<double>(rewrites_seen) / static_cast<double>(passes::all_passes().size()));
    if (!allows_next_rewrite()) continue;
    passes::rewrite(graph, evaluate_constants, pass.rule);
    verify(graph, pass.name);
  }
  report("lowering", 0);
  partition(graph, options.backends);
  cpu::legalize(graph, evaluate_constants);
  report("lowering", 0.25);
  if (allows_next_rewrite()) cpu::fuse_epilogues(graph, evaluate_constants);
  verify(graph, "the CPU's rewrites");
  report("lowering", 0.5);
  fb::MethodT& method = *draft.methods.emplace_back(cpu::lower(graph, draft.weights, allows_next_rewrite()));
  method.origin = stored_properties(graph.origin);
  method.metadata = stored_properties(graph.metadata);
  report("lowering", 1);
}

std::vector<ir::Tensor> evaluate_constants(ir::Graph& graph) {
  cpu::legalize(graph, nullptr);
  Draft draft;
  draft.methods.push_back(cpu::lower(graph, draft.weights, /*fuse=*/false));
  ferrule_load_options options{sizeof(options)};
  options.isa = "baseline";
  options.weight_check = FERRULE_CHECK_NO_WEIGHTS;
  options.paging = FERRULE_LAZY_PAGES;
  Instance instance(load_draft(std::move(draft), &options), {.keep_denormals = true});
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
