#include "compile/compile_graph.h"

#include "backends/cpu/compile/cpu_backend.h"
#include "compile/backend_reports.h"
#include "compile/denormals.h"
#include "compile/ports.h"
#include "compile/random_keys.h"
#include "custom/passes.h"
#include "ferrule/compiler.hpp"
#include "ir/budget.h"
#include "ir/verify.h"
#include "partition/partition.h"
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

/// `rewrite` counts in rewrite_names().
bool allows(const GraphOptions& options, size_t rewrite) {
  return options.optimize && rewrite < options.rewrite_limit;
}

void report(const GraphOptions& options, std::string_view stage, double done) {
  throw_if_cancelled();
  if (options.on_progress) options.on_progress(stage, done);
}

int is_cancelled(void* /*context*/) noexcept {
  try {
    throw_if_cancelled();
    return 0;
  } catch (...) {
    return 1;
  }
}

}  // namespace

std::vector<std::string> rewrite_names() {
  std::vector<std::string> names;
  for (const passes::Pass& pass : passes::all_passes()) names.emplace_back(pass.name);
  names.insert(names.end(), {"use_integer_kernels", "fuse_epilogues", "chain_convolutions", "fuse_chains"});
  return names;
}

void optimise(ir::Graph& graph, const GraphOptions& options) {
  key_random_draws(graph);
  passes::remove_dead_nodes(graph);
  verify(graph, "import");
  // Here too, since a rewrite may fold such a constant into weights.
  note_denormal_scalars(graph);
  custom::run_passes(graph, options.passes, "", evaluate_constants);
  const std::span<const passes::Pass> all = passes::all_passes();
  for (size_t i = 0; i < all.size(); ++i) {
    report(options, "optimising", static_cast<double>(i) / static_cast<double>(all.size()));
    if (allows(options, i)) {
      passes::rewrite(graph, evaluate_constants, all[i].rule);
      verify(graph, all[i].name);
    }
    custom::run_passes(graph, options.passes, all[i].name, evaluate_constants);
  }
  custom::remove_unused_calls(graph);
}

void add_method(ir::Graph& graph, const GraphOptions& options, Draft& draft) {
  optimise(graph, options);
  add_optimised_method(graph, options, draft);
}

std::vector<BackendReport> add_optimised_method(ir::Graph& graph, const GraphOptions& options, Draft& draft) {
  const size_t passes_run = passes::all_passes().size();
  report(options, "lowering", 0);
  note_input_samples(graph);
  note_denormal_scalars(graph);
  std::vector<BackendReport> reports = partition(graph, options.placement, evaluate_constants);
  const bool is_for_cpu = !options.keeps_plain_products;
  if (is_for_cpu && allows(options, passes_run))
    cpu::use_integer_kernels(graph, evaluate_constants, options.precision);
  cpu::legalize(graph, evaluate_constants);
  report(options, "lowering", 0.25);
  if (allows(options, passes_run + 1)) cpu::fuse_epilogues(graph, evaluate_constants);
  cpu::lower_precision(graph, evaluate_constants, options.precision);
  if (is_for_cpu && allows(options, passes_run + 2)) cpu::chain_convolutions(graph, evaluate_constants);
  verify(graph, "the CPU's rewrites");
  report(options, "lowering", 0.5);
  fb::MethodT& method =
      *draft.methods.emplace_back(cpu::lower(graph, draft.weights, allows(options, passes_run + 3)));
  method.needs_denormals = graph.needs_denormals;
  method.origin = stored_properties(graph.origin);
  method.metadata = stored_properties(graph.metadata);
  store_reports(reports, method);
  report(options, "lowering", 1);
  return reports;
}

std::vector<ir::Tensor> evaluate_constants(ir::Graph& graph) {
  cpu::legalize(graph, nullptr);
  Draft draft;
  draft.methods.push_back(cpu::lower(graph, draft.weights, /*fuse=*/false));
  ferrule_load_options options{sizeof(options)};
  options.isa = "baseline";
  options.weight_check = FERRULE_CHECK_NO_WEIGHTS;
  options.paging = FERRULE_LAZY_PAGES;
  const ferrule_limits limits = current_limits();
  options.limits = {.file_bytes = FERRULE_NO_LIMIT,
                    .nodes = FERRULE_NO_LIMIT,
                    .rank = FERRULE_NO_LIMIT,
                    .loop_trips = limits.loop_trips,
                    .memory_bytes = limits.memory_bytes};
  Instance instance(load_draft(std::move(draft), &options),
                    {.keep_denormals = true, .should_stop = is_cancelled});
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
