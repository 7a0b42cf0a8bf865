#include "backends/remote/compile/remote_compiler.h"

#include "compile/compile_graph.h"

namespace ferrule::remote {
namespace {

class RemoteCompiler final : public CompileBackend {
 public:
  RemoteCompiler(Placement inner, bool optimize, cpu::Precision precision)
      : options_{.placement = std::move(inner), .optimize = optimize, .precision = precision} {}

  std::string name() const override { return "remote"; }
  std::optional<std::string> refusal(const ir::Node& /*node*/) const override { return std::nullopt; }
  bool holds_state() const override { return true; }
  bool takes_whole_graphs() const override { return true; }
  /// A round trip on a local socket takes some 10 microseconds, and moves about a byte in a nanosecond.
  TransferCost transfer_cost() const override { return {.flops_per_call = 200'000, .flops_per_byte = 10}; }

  CompiledSubgraph compile(ir::Graph& subgraph) const override {
    Draft draft;
    CompiledSubgraph compiled;
    compiled.inner = add_optimised_method(subgraph, options_, draft);
    compiled.blob = write_to_bytes(std::move(draft));
    return compiled;
  }

 private:
  GraphOptions options_;
};

}  // namespace

std::shared_ptr<const CompileBackend> make_compiler(Placement inner, bool optimize,
                                                    cpu::Precision precision) {
  return std::make_shared<RemoteCompiler>(std::move(inner), optimize, precision);
}

}  // namespace ferrule::remote
