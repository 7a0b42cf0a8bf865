// Exporters expand a padding mask to length x length, and then work on it. Done first, that work is on one
// row.
#include <algorithm>

#include "ir/queries.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

namespace {

Value unbroadcast(Value x) { return x.made_by<Broadcast>() != nullptr ? x.node()->input(0) : x; }

bool counts_from_zero(Value x) {
  while (x.made_by<Reshape>() != nullptr) x = x.node()->input(0);
  return x.made_by<Iota>() != nullptr;
}

/// Such as `position >= 0`, with which a mask that is not causal gets its second axis.
bool is_all_true(Value x) {
  const auto* test = x.made_by<Compare>();
  if (test == nullptr) return x.dtype() == DType::kBool && uniform_value(x) == 1.0;
  const std::optional<double> least = uniform_value(x.node()->input(0));
  return test->kind == CompareKind::kLessEqual && least && *least <= 0 &&
         counts_from_zero(x.node()->input(1));
}

}  // namespace

Value defer_broadcasts(Rewriter& rewriter, const Node& node) {
  if (!is_elementwise(node)) return {};
  const Shape& shape = node.output().shape();
  for (const auto& [x, other] : operands_of(node.output(), BinaryKind::kAnd)) {
    if (is_all_true(unbroadcast(other))) return broadcast(unbroadcast(x), shape);
  }
  Values inputs = node.inputs;
  std::ranges::transform(inputs, inputs.begin(), unbroadcast);
  const auto repeats_along = [&](int axis) {
    return node.output().extent(axis) != 1 &&
           std::ranges::all_of(inputs, [&](Value x) { return x.rank() < -axis || x.extent(axis) == 1; });
  };
  for (int axis = -node.output().rank(); axis < 0; ++axis) {
    if (repeats_along(axis)) return broadcast(rewriter.builder().add(node.op, inputs)[0], shape);
  }
  return {};
}

}  // namespace ferrule::passes
