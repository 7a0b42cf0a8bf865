// A scatter whose constant indices fill a box is how exporters write x[a:b] = y. As a concatenation it needs
// no indices, and y can be computed straight into its place.
#include <algorithm>
#include <optional>

#include "ir/queries.h"
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

namespace {

struct Side {
  int64_t start;
  int64_t count;
};

/// The box that the indices visit in row-major order.
std::optional<std::vector<Side>> find_box(Value data, const Values& indices,
                                          const std::vector<int64_t>& shape) {
  constexpr int64_t kMostIndices = 1 << 20;
  const int64_t total = checked_count(shape);
  if (total == 0 || total > kMostIndices) return std::nullopt;
  std::vector<Side> box(indices.size());
  int64_t inner = 1;
  for (size_t axis = indices.size(); axis-- > 0;) {
    const Size& extent = data.shape()[axis];
    if (indices[axis].constant() == nullptr || !extent.is_constant()) return std::nullopt;
    const std::vector<int64_t> values = indices[axis].constant()->broadcast(shape).integers();
    if (values.front() < 0 || values.back() < values.front() || values.back() >= extent.constant())
      return std::nullopt;
    box[axis] = {values.front(), values.back() - values.front() + 1};
    for (int64_t i = 0; i < total; ++i) {
      if (values[static_cast<size_t>(i)] != box[axis].start + i / inner % box[axis].count)
        return std::nullopt;
    }
    inner *= box[axis].count;
  }
  return inner == total ? std::optional(box) : std::nullopt;
}

Value insert(Value data, Value updates, const std::vector<Side>& box, int axis) {
  if (axis == std::ssize(box)) return updates;
  const auto [start, count] = box[static_cast<size_t>(axis)];
  const Size end = start + count;
  return concat({slice(data, axis, 0, start), insert(slice(data, axis, start, count), updates, box, axis + 1),
                 slice(data, axis, end, data.extent(axis) - end)},
                axis);
}

/// A few rows of a state, which a scatter changes in place. A concatenation would write all of it.
bool patches_a_state(const Graph& graph, const Node& node) {
  constexpr int64_t kLeastRatio = 8;
  return product(node.input(1).shape()).typical() <= product(node.input(0).shape()).typical() / kLeastRatio &&
         std::ranges::any_of(graph.states, [&](const StatePair& pair) {
           return graph.body.parameters[pair.input].is(before_rearranging(node.input(0))) &&
                  before_rearranging(graph.body.results[pair.output]).is(node.output());
         });
}

}  // namespace

Value scatter_to_concat(Rewriter& rewriter, const Node& node) {
  const auto* scatter = node.as<Scatter>();
  if (scatter == nullptr || scatter->kind != ScatterKind::kReplace ||
      patches_a_state(rewriter.builder().graph(), node))
    return {};
  const Value data = node.input(0);
  const Value updates = node.input(1);
  const Values indices(node.inputs.begin() + 2, node.inputs.end());
  const auto picked = constant_extents(
      {updates.shape().begin(), updates.shape().end() - (data.rank() - std::ssize(indices))});
  const auto box = picked ? find_box(data, indices, *picked) : std::nullopt;
  if (!box) return {};
  Shape shape = data.shape();
  for (size_t axis = 0; axis < box->size(); ++axis) shape[axis] = (*box)[axis].count;
  return insert(data, reshape(updates, shape), *box, 0);
}

}  // namespace ferrule::passes
