// A backend that runs what it takes as a program of its own, as a runtime on another processor would.
#pragma once

#include <set>

#include "runtime/backend.h"
#include "support/graphs.h"

namespace ferrule::test {

class InnerCompiler final : public CompileBackend {
 public:
  /// Operators' names, or their attributes, such as "tanh". An empty set takes everything.
  using Kinds = std::set<std::string, std::less<>>;

  InnerCompiler(std::string name, Kinds kinds) : name_(std::move(name)), kinds_(std::move(kinds)) {}

  std::string name() const override { return name_; }
  bool holds_state() const override { return keeps_state; }
  bool takes_whole_graphs() const override { return kinds_.empty(); }
  TransferCost transfer_cost() const override { return cost; }
  std::optional<std::string> refusal(const ir::Node& node) const override;
  CompiledSubgraph compile(ir::Graph& subgraph) const override;

  bool keeps_state = true;
  TransferCost cost;
  /// One entry for each subgraph.
  mutable std::vector<size_t> states_taken;

 private:
  std::string name_;
  Kinds kinds_;
};

class InnerRuntime final : public ferrule_backend {
 public:
  explicit InnerRuntime(const char* name = "inner") : name_(name) {}

  const char* name() const override { return name_; }
  std::unique_ptr<DelegateProgram, Release> load(std::span<const std::byte> blob, const Allocator& allocator,
                                                 Status& status) const override;

  /// Loads the result with this backend, and `other` if there is one.
  Program compile(Model& model, Placement placement, const InnerRuntime* other = nullptr) const;

  mutable int calls = 0;

 private:
  const char* name_;
};

}  // namespace ferrule::test
