// The blocks of mobile networks: a depthwise convolution with its neighbours, and the gate of a squeeze and
// excitation.
#include <algorithm>

#include "backends/cpu/compile/cpu_backend.h"
#include "backends/cpu/compile/product.h"
#include "passes/match.h"
#include "passes/rewriter.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

constexpr int kImageRank = 4;

std::optional<ProductCall> image_conv(const Node* node) {
  std::optional<ProductCall> call = as_product(node);
  const bool suits = call && call->op.conv && !call->op.conv->transposed && !call->op.narrow &&
                     call->op.type.dtype == DType::kFloat32 && call->op.type.shape.size() == kImageRank &&
                     call->inputs[Product::kWeights].constant() != nullptr && !call->inputs[Product::kGate];
  return suits ? call : std::nullopt;
}

/// Smaller values stay in L2 anyway, and few rows make no bands.
bool is_worth_banding(Value inner) {
  constexpr int64_t kFewestElements = 64 << 10;
  constexpr int64_t kFewestRows = 12;
  const auto is_at_least = [](const Size& size, int64_t least) { return size.range().max >= least; };
  return is_at_least(product(inner.shape()), kFewestElements) && is_at_least(inner.extent(2), kFewestRows);
}

/// The stages that make `x`, with their inputs.
std::optional<std::pair<ProductChain, Values>> stages_of(Value x) {
  if (const auto* chain = x.made_by<ProductChain>()) return std::pair(*chain, x.node()->inputs);
  const std::optional<ProductCall> call = image_conv(x.node());
  if (!call) return std::nullopt;
  ProductChain chain;
  chain.stages = {call->op};
  return std::pair(chain, Values(call->inputs.begin(), call->inputs.begin() + Product::kGate));
}

Value extend_chain(passes::Rewriter& rewriter, const Node& node) {
  const std::optional<ProductCall> call = image_conv(&node);
  if (!call || !rewriter.has_one_use(node.input(0)) || !is_worth_banding(node.input(0))) return {};
  auto found = stages_of(node.input(0));
  if (!found) return {};
  auto& [chain, inputs] = *found;
  const Product& last = chain.stages.back();
  const size_t residuals = inputs.size() - 2;
  const Value last_weights = inputs[residuals - ProductChain::kInputsPerStage];
  if (inputs[residuals] || inputs[residuals + 1]) return {};

  // A wide convolution is bound by its arithmetic, and may have a faster way when it is alone.
  constexpr int64_t kMostStemChannels = 7;
  const bool is_light = is_pointwise(*last.conv) || last_weights.extent(1).constant() <= kMostStemChannels;
  const bool joins = call->op.is_depthwise(call->inputs[Product::kWeights])
                         ? chain.stages.size() == 1 && is_light
                         : last.is_depthwise(last_weights) && is_pointwise(*call->op.conv);
  chain.stages.push_back(call->op);
  const auto slides = [](const Product& stage) { return !keeps_positions(*stage.conv); };
  if (!joins || std::ranges::count_if(chain.stages, slides) > 1) return {};
  inputs.resize(residuals);
  inputs.insert(inputs.end(), call->inputs.begin() + Product::kWeights,
                call->inputs.begin() + Product::kGate);
  return rewriter.builder().add_one(std::move(chain), std::move(inputs));
}

/// The weights take the gate, where they are fewer than the values.
Value gate_weights(passes::Rewriter& rewriter, const Node& node) {
  std::optional<ProductCall> call = image_conv(&node);
  if (!call || call->op.conv->groups != 1 || !is_pointwise(*call->op.conv) ||
      !rewriter.has_one_use(node.input(0)))
    return {};
  for (const auto& [x, gate] : passes::operands_of(node.input(0), BinaryKind::kMul)) {
    const int64_t positions =
        (x.shape() == node.input(0).shape() ? x.extent(2) * x.extent(3) : Size()).range().max;
    if (gate.shape() != Shape{1, node.input(0).extent(1), 1, 1} ||
        positions < 2 * node.output().extent(1).constant())
      continue;
    call->inputs[Product::kX] = x;
    call->inputs[Product::kGate] = gate;
    return call->add_to(rewriter.builder());
  }
  return {};
}

}  // namespace

void chain_convolutions(Graph& graph, const Evaluator& evaluator) {
  passes::rewrite(graph, evaluator, [](passes::Rewriter& rewriter, const Node& node) {
    const Value gated = gate_weights(rewriter, node);
    return gated ? gated : extend_chain(rewriter, node);
  });
}

}  // namespace ferrule::cpu
