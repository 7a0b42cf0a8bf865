#include "backends/cpu/compile/state_updates.h"

#include <algorithm>

#include "backends/cpu/compile/lowering.h"
#include "ir/given_dimensions.h"
#include "ir/ops/bit_cast.h"
#include "ir/queries.h"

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

/// Where `value` lies, given where the value does that it rearranges. Nothing if that takes a copy.
std::optional<View> rearranged_view(Value value, Value source, const View& view) {
  Values path;
  for (; !value.is(source); value = value.node()->input(0)) path.push_back(value);
  std::optional<View> result = view;
  for (; result && !path.empty(); path.pop_back()) {
    const auto* transpose = path.back().made_by<Transpose>();
    result =
        transpose != nullptr ? result->transposed(transpose->order) : result->reshaped(path.back().shape());
  }
  return result;
}

/// The scatters that lead to `last`, each into what the one before gave, the earliest first.
Values scatters_up_to(Value last) {
  Values scatters;
  for (; last.made_by<Scatter>() != nullptr; last = before_rearranging(last.node()->input(0)))
    scatters.push_back(last);
  std::ranges::reverse(scatters);
  return scatters;
}

/// Whether a node may have no step of its own, so that its input is read only when its output is.
bool may_defer_reading(const Node& node) {
  return node.op->only_moves(0)
             ? node.as<Scatter>() == nullptr
             : !node.regions.empty() || node.as<BitCast>() != nullptr || is_elementwise(node);
}

/// Whether each scatter can overwrite the result of the one before, since nothing reads that any more.
bool can_share_a_buffer(const Graph& graph, const Values& scatters) {
  // By value: the earliest of the scatters whose result reading it may read.
  std::vector<size_t> sources(graph.value_count(), scatters.size());
  size_t done = 0;
  const auto earliest = [&](std::span<const Value> values) {
    size_t least = scatters.size();
    for (const Value value : values) least = std::min(least, sources[value.id()]);
    return least;
  };
  for (const Node* node : graph.body.nodes) {
    const bool is_next = done < scatters.size() && node == scatters[done].node();
    const Values used = values_used_by(*node);
    const size_t source = earliest(std::span(used).subspan(is_next ? 1 : 0));
    if (is_next) sources[node->output().id()] = done++;
    if (source + 1 < done) return false;
    if (!may_defer_reading(*node)) continue;
    for (const Value output : node->outputs) sources[output.id()] = source;
  }
  return earliest(graph.body.results) + 1 >= done;
}

/// Where each scatter's data lies, given where the state does. It ends before one that takes a copy.
std::vector<View> scatter_targets(const Values& scatters, Value state, View view) {
  std::vector<View> targets;
  for (const Value scattered : scatters) {
    const std::optional<View> target = rearranged_view(scattered.node()->input(0), state, view);
    if (!target) break;
    view = targets.emplace_back(*target);
    state = scattered;
  }
  return targets;
}

std::optional<StateUpdate> find_patch(const Graph& graph, Value current, Value next) {
  if (next.is(current)) return StateUpdate{fb::StateUpdate::Patch};
  const Values scatters = scatters_up_to(before_rearranging(next));
  const auto is_laid_out_early = [&](Value scattered) {
    return follows_from_parameters(graph, scattered.shape());
  };
  if (scatters.empty() || current.type() != next.type() ||
      !before_rearranging(scatters[0].node()->input(0)).is(current) ||
      !std::ranges::all_of(scatters, is_laid_out_early) ||
      (scatters.size() > 1 && !can_share_a_buffer(graph, scatters)))
    return std::nullopt;
  const View dense{0, current.dtype(), 0, current.shape(),
                   dense_strides(current.shape(), row_major(current.shape().size()))};
  const std::vector<View> targets = scatter_targets(scatters, current, dense);
  if (targets.size() < scatters.size()) return std::nullopt;
  const std::optional<View> result = rearranged_view(next, scatters.back(), targets.back());
  if (!result || !result->is_dense()) return std::nullopt;
  return StateUpdate{fb::StateUpdate::Patch, scatters.back()};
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
      const Values scatters = scatters_up_to(changed);
      const Value current = graph.body.parameters[pair.input];
      const std::vector<View> before = scatter_targets(scatters, current, ports.parameters[pair.input]);
      const std::vector<View> after = scatter_targets(scatters, current, ports.windows[i]);
      for (size_t k = 0; k < scatters.size(); ++k) lowering.patch(scatters[k], {before.at(k), after.at(k)});
    }
  }
}

}  // namespace ferrule::cpu
