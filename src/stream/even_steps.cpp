#include "stream/even_steps.h"

#include <algorithm>
#include <utility>

#include "ir/ops.h"

namespace ferrule::stream {

using namespace ir;

namespace {

bool is_small(int64_t number) { return is_moderate(Size(number)); }

std::optional<EvenSteps> steps_of_constant(const Tensor& tensor) {
  const std::vector<int64_t> values = tensor.integers();
  if (values.empty() || !std::ranges::all_of(values, is_small)) return std::nullopt;
  EvenSteps result{values[0], std::vector<int64_t>(tensor.shape().size())};
  size_t stride = 1;
  for (size_t axis = result.steps.size(); axis-- > 0;) {
    const auto extent = static_cast<size_t>(tensor.shape()[axis]);
    if (extent > 1) result.steps[axis] = values[stride] - values[0];
    for (size_t i = 0; i < values.size(); ++i) {
      if (i / stride % extent > 0 && values[i] - values[i - stride] != result.steps[axis])
        return std::nullopt;
    }
    stride *= extent;
  }
  return result;
}

std::optional<EvenSteps> steps_of(Value indices, int& visits_left);

/// An input's steps, along the axes of the node's output.
std::optional<EvenSteps> steps_through(const Node& node, int input, int& visits_left) {
  const std::optional<EvenSteps> own = steps_of(node.input(static_cast<size_t>(input)), visits_left);
  if (!own) return std::nullopt;
  EvenSteps result{own->first, std::vector<int64_t>(node.output().shape().size())};
  std::vector<int64_t> unplaced = own->steps;
  for (const AxisLink& link : node.op->axes(node)) {
    if (link.input != input || link.kind != AxisLink::Kind::kKept) continue;
    result.steps[static_cast<size_t>(link.output_axis)] =
        std::exchange(unplaced[static_cast<size_t>(link.input_axis)], 0);
  }
  return std::ranges::count(unplaced, 0) == std::ssize(unplaced) ? std::optional(result) : std::nullopt;
}

std::optional<EvenSteps> steps_of(Value indices, int& visits_left) {
  if (visits_left-- <= 0 || !is_integer(indices.dtype()) || indices.node() == nullptr) return std::nullopt;
  if (indices.constant() != nullptr) return steps_of_constant(*indices.constant());
  const Node& node = *indices.node();
  if (node.as<Iota>() != nullptr) return EvenSteps{0, {1}};
  if (node.as<Reshape>() != nullptr || node.as<Broadcast>() != nullptr || node.as<Transpose>() != nullptr)
    return steps_through(node, 0, visits_left);
  const auto* binary = node.as<Binary>();
  if (binary == nullptr) return std::nullopt;
  std::optional<EvenSteps> a = steps_through(node, 0, visits_left);
  std::optional<EvenSteps> b = steps_through(node, 1, visits_left);
  if (!a || !b) return std::nullopt;
  const auto is_flat = [](const EvenSteps& x) {
    return std::ranges::count(x.steps, 0) == std::ssize(x.steps);
  };
  if (is_flat(*a)) std::swap(a, b);
  const bool adds = binary->kind == BinaryKind::kAdd;
  if (!adds && (binary->kind != BinaryKind::kMul || !is_flat(*b))) return std::nullopt;
  a->first = adds ? a->first + b->first : a->first * b->first;
  for (size_t axis = 0; axis < a->steps.size(); ++axis)
    a->steps[axis] = adds ? a->steps[axis] + b->steps[axis] : a->steps[axis] * b->first;
  return is_small(a->first) && std::ranges::all_of(a->steps, is_small) ? a : std::nullopt;
}

}  // namespace

std::optional<EvenSteps> even_steps(Value indices) {
  // A shared operand is visited once for each path to it, and paths can double with each node.
  int visits_left = 256;
  return steps_of(indices, visits_left);
}

}  // namespace ferrule::stream
