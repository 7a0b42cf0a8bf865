#include "backends/vulkan/compile/vulkan_compiler.h"

#include "backends/vulkan/compile/refusal.h"
#include "backends/vulkan/steps.h"
#include "compile/compile_graph.h"
#include "compile/halves.h"
#include "ir/error.h"

namespace ferrule::vulkan {
namespace {

void halve_panels(Draft& draft) {
  std::vector<bool> is_halved;
  for (PendingWeight& weight : draft.weights) {
    const auto halves =
        weight.layout == fb::WeightLayout::Panels16 ? as_halves(weight.produce()) : std::nullopt;
    if (halves) weight = {weight.layout, weight.bytes / 2, [tensor = *halves] { return tensor; }};
    is_halved.push_back(halves.has_value());
  }
  fb::MethodT& method = *draft.methods.front();
  for (const auto& tensor : method.tensors) {
    const fb::Buffer& buffer = method.buffers[static_cast<size_t>(tensor->buffer)];
    if (buffer.kind() == fb::BufferKind::Weight && is_halved[static_cast<size_t>(buffer.index())])
      tensor->dtype = static_cast<uint8_t>(DType::kFloat16);
  }
}

/// The refusals should leave nothing for this to find, but it is better found now than by a load.
void require_shaders(const fb::MethodT& method) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(fb::Method::Pack(builder, &method));
  if (const char* missing = find_unsupported(*flatbuffers::GetRoot<fb::Method>(builder.GetBufferPointer())))
    unsupported("the vulkan backend took a subgraph that needs {}, which it lacks", missing);
}

class VulkanCompiler final : public CompileBackend {
 public:
  explicit VulkanCompiler(const CompileOptions& options)
      : optimize_(options.optimize), has_half_weights_(options.precision == "fp16") {}

  std::string name() const override { return "vulkan"; }
  std::optional<std::string> refusal(const ir::Node& node) const override { return find_refusal(node); }
  bool holds_state() const override { return true; }
  /// An estimate: a submission and its fence take some tens of microseconds, and data is copied twice.
  TransferCost transfer_cost() const override { return {.flops_per_call = 1'000'000, .flops_per_byte = 4}; }

  CompiledSubgraph compile(ir::Graph& subgraph) const override {
    Draft draft;
    add_optimised_method(subgraph, {.optimize = optimize_, .keeps_plain_products = true}, draft);
    if (has_half_weights_) halve_panels(draft);
    require_shaders(*draft.methods.front());
    return {write_to_bytes(std::move(draft))};
  }

 private:
  bool optimize_;
  bool has_half_weights_;
};

}  // namespace

std::shared_ptr<const CompileBackend> make_compiler(const CompileOptions& options) {
  return std::make_shared<VulkanCompiler>(options);
}

}  // namespace ferrule::vulkan
