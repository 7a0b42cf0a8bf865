#include "export/pte/target.h"

#include <algorithm>

#include "export/aten/table.h"
#include "export/pte/assembler.h"
#include "export/pte/bounds.h"
#include "export/pte/file.h"
#include "export/pte/growth.h"
#include "export/xnnpack/delegation.h"

namespace ferrule::pte_export {
namespace {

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
                             const xnnpack_export::Delegation* xnnpack, std::vector<ir::Tensor>& blobs) {
  const auto call_blob = [&](const edge::Site& site) {
    const auto call = xnnpack != nullptr ? xnnpack->call_for(site.node()) : std::nullopt;
    if (!call) return ir::Values();
    blobs.push_back(call->blob);
    std::vector<ir::Type> types;
    for (const ir::Value output : site.node().outputs) types.push_back(output.type());
    return site.call_many(std::move(types), kCallBlob, {std::ssize(blobs) - 1, call->inputs});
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

void raise_lower_bounds(edge::Translation& translation, const xnnpack_export::Delegation& xnnpack) {
  aten::Program& program = translation.program;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const auto& extents = program.inputs[i].shape;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (const auto* name = std::get_if<std::string>(&extents[axis]))
        program.bounds.at(*name).min =
            xnnpack.least(translation.tensors.at(program.graph.inputs[i]).shape[axis]);
    }
  }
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

  std::shared_ptr<xnnpack_export::Delegation> xnnpack;
  if (asks_for_xnnpack(options) && faults.empty()) {
    xnnpack = std::make_shared<xnnpack_export::Delegation>(graph, options);
    xnnpack->partition(graph);
  }
  std::vector<ir::Tensor> blobs;
  edge::Translation translation = translated(graph, faults, xnnpack.get(), blobs);
  if (!blobs.empty()) raise_lower_bounds(translation, *xnnpack);
  for (auto& [name, type] : translation.tensors) type.shape = growth(type.shape);
  Assembly assembly = assemble(translation, output_names);
  assembly.blobs = std::move(blobs);
  plan_arena(assembly);
  write_file(assembly, output);
  return {xnnpack ? xnnpack->subgraphs() : std::vector<ExportReport::Subgraph>(),
          portable_operators(assembly)};
}

}  // namespace ferrule::pte_export
