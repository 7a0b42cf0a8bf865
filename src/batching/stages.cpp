#include "batching/stages.h"

#include <algorithm>

#include "batching/links.h"
#include "batching/refusal.h"
#include "ir/ops.h"
#include "ir/ops/quantize.h"

namespace ferrule::batching {

using namespace ir;

Stages::Stages(const Single& single, const std::vector<PortAxes>& inputs)
    : length_(single.length),
      stages_(single.graph->value_count(), kShared),
      needed_later_(single.graph->value_count()),
      nodes_(1) {
  const Block& body = single.graph->body;
  for (size_t i = 0; i < inputs.size(); ++i)
    stages_[body.parameters[i].id()] = inputs[i].batch >= 0 ? 0 : kShared;
  for (const Node* node : body.nodes) {
    const int stage = choose(*node);
    for (const Value output : node->outputs) stages_[output.id()] = stage;
    for (const Value input : node->inputs) {
      if (input && stage_of(input) != stage) needed_later_[input.id()] = true;
    }
    const auto index = static_cast<size_t>(std::max(stage, 0));
    nodes_.resize(std::max(nodes_.size(), index + 1));
    if (stage != kRepeated) nodes_[index].push_back(node);
  }
  for (const Value result : body.results) needed_later_[result.id()] = true;
  require_gain();
}

int Stages::choose(const Node& node) const {
  const auto any_input = [&](auto holds) {
    return std::ranges::any_of(node.inputs, [&](Value input) { return input && holds(stage_of(input)); });
  };
  if (!any_input([](int stage) { return stage != kShared; })) {
    const auto* check = node.as<Check>();
    if (!depends_on(node.op->sizes(), length_) && (check == nullptr || !depends_on(check->values, length_)))
      return kShared;
    if (node.as<Broadcast>() != nullptr) return kRepeated;
  }
  // A cheap operator stays with its inputs, since leaving a loop costs a copy.
  const bool has_weights =
      node.as<MatMul>() != nullptr || node.as<Conv>() != nullptr || node.as<IntegerMatMul>() != nullptr;
  const bool follows_tokens = any_input([](int stage) { return stage >= 0 && !is_for_each_sequence(stage); });
  const bool takes_tokens =
      has_packed_kernel(node) || ((has_weights || follows_tokens) && acts_on_tokens(node));
  int stage = 0;
  for (const Value input : node.inputs) stage = std::max(stage, input ? stage_of(input) : 0);
  return is_for_each_sequence(stage) == takes_tokens ? stage + 1 : stage;
}

bool Stages::has_packed_kernel(const Node& node) const {
  const auto has_heads_of_tokens = [&](Value x) { return x.extent(0) == 1 && token_axis(x, length_) == 2; };
  return node.as<Attention>() != nullptr && !node.input(3) && node.output().dtype() == DType::kFloat32 &&
         std::ranges::all_of(std::span(node.inputs).first(3), has_heads_of_tokens);
}

bool Stages::acts_on_tokens(const Node& node) const {
  const int axis = node.outputs.size() == 1 ? token_axis(node.output(), length_) : -1;
  const bool is_given_its_shape = node.as<Reshape>() != nullptr || node.as<Broadcast>() != nullptr;
  if (axis < 0 || (!is_given_its_shape && depends_on(node.op->sizes(), length_))) return false;
  // An index that counts the positions starts again with each sequence, so in a pack it would find the first.
  const int indexed = node.as<Index>() != nullptr ? token_axis(node.input(0), length_) : -1;
  if (indexed >= 0 && indexed < std::ssize(node.inputs) - 1) return false;
  const AxisMap map = links_of(node);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value input = node.inputs[i];
    if (input && stage_of(input) != kShared && kept_axis(map, i, token_axis(input, length_)) != axis)
      return false;
  }
  return std::ranges::none_of(map, [&](const AxisLink& link) {
    return link.output_axis == axis && stage_of(node.inputs[static_cast<size_t>(link.input)]) == kShared;
  });
}

void Stages::require_gain() const {
  constexpr int64_t kShortLength = 32;
  constexpr double kLeastShare = 0.25;
  Substitution when_short(length_.as_dimension()->id, std::min(kShortLength, length_.range().max));
  double total = 0;
  double on_tokens = 0;
  std::pair<double, const Node*> costliest{0, nullptr};
  for (size_t stage = 0; stage < nodes_.size(); ++stage) {
    for (const Node* node : nodes_[stage]) {
      const auto flops = static_cast<double>(when_short(node->op->flops(*node)).typical());
      total += flops;
      if (!is_for_each_sequence(static_cast<int>(stage))) {
        on_tokens += flops;
      } else if (flops > costliest.first) {
        costliest = {flops, node};
      }
    }
  }
  // Below this a sequence's work is less than the cost of a call, which packing saves.
  constexpr double kLittleWork = 1e6;
  if (total > kLittleWork && on_tokens < kLeastShare * total)
    refuse(*costliest.second, "and the others that work along a sequence leave too little to pack");
}

}  // namespace ferrule::batching
