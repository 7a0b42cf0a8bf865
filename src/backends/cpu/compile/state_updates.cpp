#include "backends/cpu/compile/state_updates.h"

#include <algorithm>

#include "backends/cpu/compile/lowering.h"
#include "ir/given_dimensions.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

/// Whether a size is known when the call begins.
bool follows_from_parameters(const Graph& graph, const Shape& sizes) {
  GivenDimensions given;
  for (const Value parameter : graph.body.parameters) given.add(parameter.shape());
  return given.determine_all(sizes);
}

/// `value` without the slices at its end, which must all run forward along one axis.
struct Unsliced {
  explicit Unsliced(Value sliced) : value(sliced) {
    for (const Slice* cut = value.made_by<Slice>(); cut != nullptr; cut = value.made_by<Slice>()) {
      if (cut->step != 1 || cut->axis != axis.value_or(cut->axis)) break;
      axis = cut->axis;
      start = start + cut->start;
      value = value.node()->input(0);
    }
  }

  Value value;
  std::optional<int> axis;
  Size start;
};

bool is_read_as_image(const Graph& graph, Value joined) {
  return std::ranges::any_of(graph.body.nodes, [&](const Node* node) {
    return !node->inputs.empty() && node->input(0) && wants_channels_last(*node, node->input(0)) &&
           Unsliced(node->input(0)).value.is(joined);
  });
}

std::optional<StateUpdate> find_append(const Graph& graph, Value current, Value next) {
  const Unsliced whole(next);
  const auto* concat = whole.value.made_by<Concat>();
  if (concat == nullptr || !whole.value.node()->input(0).is(current) ||
      whole.axis.value_or(concat->axis) != concat->axis ||
      !follows_from_parameters(graph, whole.value.shape()) ||
      !follows_from_parameters(graph, {whole.start, next.extent(concat->axis)}))
    return std::nullopt;
  // With that axis outermost, what is appended lies past the end, and no stride depends on the length.
  Order order = is_read_as_image(graph, whole.value) ? Layout::channels_last(current.rank()).order
                                                     : row_major(current.shape().size());
  std::erase(order, concat->axis);
  order.insert(order.begin(), concat->axis);
  return StateUpdate{fb::StateUpdate::Append, whole.value, order, whole.start};
}

Value before_rearranging(Value value) {
  while (value.made_by<Reshape>() != nullptr || value.made_by<Transpose>() != nullptr)
    value = value.node()->input(0);
  return value;
}

/// Where `value` lies, given where the value does that it rearranges. Nothing if that takes a copy.
std::optional<View> rearranged_view(Value value, Value source, const View& view) {
  if (value.is(source)) return view;
  const std::optional<View> inner = rearranged_view(value.node()->input(0), source, view);
  if (!inner) return std::nullopt;
  const auto* transpose = value.made_by<Transpose>();
  return transpose != nullptr ? inner->transposed(transpose->order) : inner->reshaped(value.shape());
}

std::optional<StateUpdate> find_patch(const Graph& graph, Value current, Value next) {
  if (next.is(current)) return StateUpdate{fb::StateUpdate::Patch};
  const Value changed = before_rearranging(next);
  if (changed.made_by<Scatter>() == nullptr || current.type() != next.type()) return std::nullopt;
  const Value data = changed.node()->input(0);
  if (!before_rearranging(data).is(current) || !follows_from_parameters(graph, data.shape()))
    return std::nullopt;
  const View dense{0, current.dtype(), 0, current.shape(),
                   dense_strides(current.shape(), row_major(current.shape().size()))};
  const std::optional<View> target = rearranged_view(data, current, dense);
  const std::optional<View> result = target ? rearranged_view(next, changed, *target) : std::nullopt;
  if (!result || !result->is_dense()) return std::nullopt;
  return StateUpdate{fb::StateUpdate::Patch, changed};
}

}  // namespace

std::vector<StateUpdate> choose_state_updates(const Graph& graph) {
  std::vector<StateUpdate> updates;
  for (const StatePair& pair : graph.states) {
    const Value current = graph.body.parameters[pair.input];
    const Value next = graph.body.results[pair.output];
    std::optional<StateUpdate> update = find_append(graph, current, next);
    if (!update) update = find_patch(graph, current, next);
    updates.push_back(update.value_or(StateUpdate{.is_late = !follows_from_parameters(graph, next.shape())}));
  }
  return updates;
}

void place_state_updates(Lowering& lowering, const std::vector<StateUpdate>& updates, const Ports& ports) {
  const Graph& graph = lowering.graph();
  for (size_t i = 0; i < updates.size(); ++i) {
    const StatePair& pair = graph.states[i];
    const Value changed = updates[i].changed;
    if (updates[i].kind == fb::StateUpdate::Append) {
      lowering.define(changed, ports.windows[i]);
    } else if (changed) {
      const Value data = changed.node()->input(0);
      const Value current = graph.body.parameters[pair.input];
      lowering.patch(changed, {*rearranged_view(data, current, ports.parameters[pair.input]),
                               *rearranged_view(data, current, ports.windows[i])});
    }
  }
}

}  // namespace ferrule::cpu
