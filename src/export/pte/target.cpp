#include "export/pte/target.h"

#include <algorithm>
#include <set>

#include "compile/compile_graph.h"
#include "executorch/headers.h"
#include "export/aten/table.h"
#include "export/pte/assembler.h"
#include "export/pte/bounds.h"
#include "export/pte/file.h"
#include "export/pte/growth.h"
#if __has_include("export/xnnpack/backend.h")
#include "export/xnnpack/backend.h"
#define FERRULE_HAS_BLOBS
#endif
#include "partition/assignment.h"
#include "partition/delegated.h"
#include "partition/partition.h"

namespace ferrule::pte_export {
namespace {

#ifdef FERRULE_HAS_BLOBS
/// XNNPACK's backend, which also notes what each subgraph holds.
class ReportingBackend final : public CompileBackend {
 public:
  explicit ReportingBackend(ExportReport& report) : report_(report) {}

  std::string name() const override { return inner_->name(); }
  std::optional<std::string> refusal(const ir::Node& node) const override { return inner_->refusal(node); }
  TransferCost transfer_cost() const override { return inner_->transfer_cost(); }

  CompiledSubgraph compile(ir::Graph& subgraph) const override {
    ExportReport::Subgraph& entry = report_.subgraphs.emplace_back(ExportReport::Subgraph{name(), {}});
    std::set<const ir::Origin*> counted;
    for (const ir::Node* node : subgraph.body.nodes) {
      if (node->origin && !is_bookkeeping(*node) && counted.insert(node->origin.get()).second)
        ++entry.operators[node->origin->op];
    }
    return inner_->compile(subgraph);
  }

 private:
  ExportReport& report_;
  std::unique_ptr<CompileBackend> inner_ = xnnpack_export::make_backend();
};
#endif

bool asks_for_xnnpack(const CompileOptions& options) {
  using Names = std::vector<std::string>;
  if (options.backends == Names{"portable"}) return false;
  if (options.backends.empty() || options.backends == Names{"xnnpack"}) return true;
  fail(
      "for a .pte file --backend takes one of xnnpack, portable, vulkan and coreml; the last two need "
      "Ferrule's Python package");
}

/// Fails with the table's refusals and with `faults`, if there are any of either.
edge::Translation translated(ir::Graph& graph, const std::vector<std::string>& faults,
                             std::vector<ir::Tensor>& blobs) {
  const auto call_blob = [&](const edge::Site& site) {
    const auto* call = site.node().as<Delegated>();
    if (call == nullptr || call->backend != pte::kXnnpackBackend) return ir::Values();
    blobs.push_back(call->blob);
    return site.call_many(call->types, kCallBlob, {std::ssize(blobs) - 1, site.node().inputs});
  };
  std::string message = "ExecuTorch needs a bound on every size:";
  for (const std::string& fault : faults) message += "\n  " + fault;
  try {
    edge::Translation translation = edge::translate(graph, {true, call_blob});
    if (faults.empty()) return translation;
  } catch (const Error& error) {
    if (faults.empty()) throw;
    message += fmt::format("\n{}", error.what());
  }
  unsupported("{}", message);
}

std::map<std::string, int> portable_operators(const Assembly& assembly) {
  std::map<std::string, int> counts;
  for (const Instruction& step : assembly.instructions) {
    if (step.kind != Instruction::Kind::kKernel) continue;
    // The others are part of the runtime itself.
    const std::string& name = assembly.operators[step.target].first;
    if (name.starts_with("aten::") && name != "aten::sym_size" && name != "aten::_local_scalar_dense")
      ++counts[name];
  }
  return counts;
}

}  // namespace

ExportReport write(ir::Graph& graph, const CompileOptions& options, const std::filesystem::path& output) {
  if (options.precision != "fp32") fail("--precision is not for a .pte file, which keeps the model's types");
  ir::Substitution growth = bound_growth(graph);
  const std::vector<std::string> faults = missing_bounds(graph, growth);
  std::vector<std::string> output_names;
  for (size_t i = 0; i < graph.output_names.size(); ++i) {
    if (std::ranges::count(graph.states, i, &ir::StatePair::output) == 0)
      output_names.push_back(graph.output_names[i]);
  }

  ExportReport report;
  if (asks_for_xnnpack(options) && faults.empty()) {
#ifdef FERRULE_HAS_BLOBS
    partition(graph, {{std::make_shared<ReportingBackend>(report)}, {}, {}}, evaluate_constants);
#endif
  }
  std::vector<ir::Tensor> blobs;
  edge::Translation translation = translated(graph, faults, blobs);
  for (auto& [name, type] : translation.tensors) type.shape = growth(type.shape);
  Assembly assembly = assemble(translation, output_names);
  assembly.blobs = std::move(blobs);
  plan_arena(assembly);
  write_file(assembly, output);
  report.operators = portable_operators(assembly);
  return report;
}

}  // namespace ferrule::pte_export
