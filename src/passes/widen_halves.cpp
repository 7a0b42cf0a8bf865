#include "passes/widen_halves.h"

#include <algorithm>
#include <map>

#include "ir/ops/bit_cast.h"
#include "passes/rewriter.h"

namespace ferrule::passes {

using namespace ir;

namespace {

bool computes_on_halves(const Node& node) {
  const bool only_moves = node.op->only_moves(0) || node.as<Pad>() != nullptr ||
                          node.as<Select>() != nullptr || node.as<Cast>() != nullptr ||
                          node.as<BitCast>() != nullptr || !node.regions.empty();
  return !only_moves &&
         std::ranges::any_of(node.inputs, [](Value input) { return input && is_half(input.dtype()); });
}

}  // namespace

void widen_halves(Graph& graph, const Evaluator& evaluator, const std::function<bool(const Node&)>& spares) {
  // From one widened operator to the next, a value is not rounded.
  std::map<size_t, Value> unrounded;
  rewrite(graph, evaluator, [&](Rewriter& rewriter, const Node& node) {
    if (!computes_on_halves(node) || spares(node)) return Value();
    Values inputs = node.inputs;
    for (Value& input : inputs) {
      if (!input || !is_half(input.dtype())) continue;
      const auto found = unrounded.find(input.id());
      input = found != unrounded.end() ? found->second : cast(input, DType::kFloat32);
    }
    const Values wide = rewriter.builder().add(node.op, inputs);
    for (size_t i = 0; i < wide.size(); ++i) {
      const Value narrow = cast(wide[i], node.outputs[i].dtype());
      // A constant is shared with every equal one, which has no claim to this value's extra digits.
      if (narrow.constant() == nullptr && wide[i].made_by<Cast>() == nullptr)
        unrounded[narrow.id()] = wide[i];
      rewriter.replace(node.outputs[i], narrow);
    }
    return Value();
  });
}

}  // namespace ferrule::passes
