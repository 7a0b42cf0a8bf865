// Hands nodes to ExecuTorch's XNNPACK delegate.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compile/backend.h"
#include "ferrule/export.hpp"
#include "ir/substitution.h"

namespace ferrule::xnnpack_export {

struct BlobCall {
  /// The delegate's data, which needs no compile specs and no named data.
  ir::Tensor blob;
  /// The node's outputs follow them. XNNPACK may read 16 bytes past each.
  ir::Values inputs;
};

class Delegation final : public CompileBackend, public std::enable_shared_from_this<Delegation> {
 public:
  /// XNNPACK may crash on an empty tensor. torch lets every dimension be 0, so that is believed only of those
  /// that the options name.
  Delegation(const ir::Graph& graph, const CompileOptions& options);

  std::string name() const override;
  std::optional<std::string> refusal(const ir::Node& node) const override;
  TransferCost transfer_cost() const override;
  CompiledSubgraph compile(ir::Graph& subgraph) const override;

  /// Replaces the connected parts of the graph's body that XNNPACK can take with Delegated nodes.
  void partition(ir::Graph& graph) const;

  /// For each such node. Also for any other that is worth a blob of its own, which is how work in branches,
  /// in loops and in the parts of composites is delegated.
  std::optional<BlobCall> call_for(const ir::Node& node) const;

  /// The blobs rely on it, so the method must check it.
  int64_t least(const ir::Size& extent) const { return filled_(extent).range().min; }

  const std::vector<ExportReport::Subgraph>& subgraphs() const { return subgraphs_; }

 private:
  mutable ir::Substitution filled_;
  mutable std::vector<ExportReport::Subgraph> subgraphs_;
};

}  // namespace ferrule::xnnpack_export
