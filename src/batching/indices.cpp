#include "batching/indices.h"

#include <algorithm>

#include "batching/links.h"
#include "ir/ops.h"

namespace ferrule::batching {

using namespace ir;

namespace {

constexpr int kMostIndexSteps = 16;

bool is_index_type(DType dtype) { return dtype == DType::kInt64 || dtype == DType::kInt32; }

std::optional<Size> largest_of(const Shape& elements) {
  Size largest;
  for (const Size& element : elements) {
    if (!is_moderate(element) || !is_nonnegative(element)) return std::nullopt;
    largest = max(largest, element);
  }
  return largest;
}

std::optional<Size> largest_within(Value x, Substitution& sizes, int steps) {
  if (!is_index_type(x.dtype()) || x.node() == nullptr || steps == 0) return std::nullopt;
  if (const std::optional<Shape> known = known_sizes(x)) return largest_of(sizes(*known));
  const Node& node = *x.node();
  if (const auto* iota = node.as<Iota>()) return sizes(iota->count) - 1;
  if (const auto* arg = node.as<ArgReduce>()) return sizes(node.input(0).extent(arg->axis)) - 1;
  if (passes_indices(node)) return largest_within(node.input(0), sizes, steps - 1);
  const auto* binary = node.as<Binary>();
  if (binary == nullptr) return std::nullopt;
  // Fewer steps for each operand keep the search short where operands are shared.
  const std::optional<Size> b = largest_within(node.input(1), sizes, steps * 2 / 3);
  if (b && binary->kind == BinaryKind::kMod) return *b - 1;
  const std::optional<Size> a = largest_within(node.input(0), sizes, steps * 2 / 3);
  if (!a || !b || !is_moderate(*a) || !is_moderate(*b)) return std::nullopt;
  if (binary->kind == BinaryKind::kAdd) return *a + *b;
  return binary->kind == BinaryKind::kMul ? std::optional(*a * *b) : std::nullopt;
}

int counting_axis_of(const Tensor& constant) {
  const Tensor stored = constant.compact();
  const auto longest = std::ranges::max_element(stored.shape());
  if (!is_index_type(stored.dtype()) || stored.count() < 2 || *longest != stored.count()) return -1;
  const std::vector<int64_t> values = stored.integers();
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] != static_cast<int64_t>(i)) return -1;
  }
  return static_cast<int>(longest - stored.shape().begin());
}

}  // namespace

bool passes_indices(const Node& node) {
  return node.inputs.size() == 1 && is_index_type(node.input(0).dtype()) &&
         (node.op->only_moves(0) || (node.as<Cast>() != nullptr && is_index_type(node.output().dtype())));
}

std::optional<Size> largest_index(Value x, Substitution& sizes) {
  return largest_within(x, sizes, kMostIndexSteps);
}

int counting_axis(Value x) {
  std::vector<const Node*> path;
  for (; x.node() != nullptr && passes_indices(*x.node()); x = x.node()->input(0)) path.push_back(x.node());
  int axis = x.made_by<Iota>() != nullptr ? 0 : -1;
  if (x.constant() != nullptr) axis = counting_axis_of(*x.constant());
  for (size_t i = path.size(); axis >= 0 && i-- > 0;) axis = kept_axis(path[i]->op->axes(*path[i]), 0, axis);
  return axis;
}

}  // namespace ferrule::batching
