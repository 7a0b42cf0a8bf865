#include "compile/batched_method.h"

#include "batching/batching.h"
#include "custom/program_call.h"
#include "import/import.h"

namespace ferrule {
namespace {

void store_axes(const std::vector<batching::PortAxes>& axes, std::vector<std::unique_ptr<fb::PortT>>& ports) {
  for (size_t i = 0; i < axes.size(); ++i) {
    ports[i]->batch_axis = static_cast<int8_t>(axes[i].batch);
    ports[i]->length_axis = static_cast<int8_t>(axes[i].length);
  }
}

void store_findings(const batching::Findings& findings, fb::MethodT& method) {
  store_axes(findings.inputs, method.inputs);
  store_axes(findings.outputs, method.outputs);
  method.batching = std::make_unique<fb::BatchingT>();
  method.batching->why_not_batched = findings.why_not_batched;
  method.batching->why_not_packed = findings.why_not_packed;
  method.batching->why_padding_matters = findings.why_padding_matters;
  method.batching->mask = findings.mask ? static_cast<int>(*findings.mask) : -1;
  method.batching->max_packed_length = findings.max_packed_length;
}

}  // namespace

void add_batched_method(ir::Graph& graph, const Source& source, const CompileOptions& options,
                        const GraphOptions& settings, Draft& draft) {
  const GraphOptions quiet_cpu{{},      settings.optimize, settings.rewrite_limit,
                               nullptr, settings.passes,   settings.precision};
  const auto reopen = [&](const std::map<std::string, std::vector<Extent>>& shapes) {
    CompileOptions open = options;
    open.on_warning = nullptr;
    open.on_progress = nullptr;
    std::erase_if(open.dims, [](const auto& entry) { return entry.second.min == entry.second.max; });
    for (const auto& [input, shape] : shapes) open.shapes[input] = shape;
    std::unique_ptr<ir::Graph> reopened = import_again(source, open, evaluate_constants);
    reopened->name = graph.name;
    optimise(*reopened, quiet_cpu);
    return reopened;
  };

  optimise(graph, settings);
  constexpr const char* kStateful = "it has state";
  batching::Findings findings = custom::has_nested_state(graph)
                                    ? batching::Findings{kStateful, kStateful, kStateful}
                                    : batching::examine(graph, options, reopen, evaluate_constants);
  add_optimised_method(graph, settings, draft);
  fb::MethodT& method = *draft.methods.back();
  if (findings.packed != nullptr && !method.delegates.empty()) {
    findings.why_not_packed =
        fmt::format("it runs on {}, and only the CPU packs", method.delegates[0]->backend);
  } else if (findings.packed != nullptr) {
    add_optimised_method(*findings.packed, quiet_cpu, draft);
    method.packed = std::move(draft.methods.back());
    draft.methods.pop_back();
  }
  store_findings(findings, method);
}

}  // namespace ferrule
