#include "batching/one_sequence.h"

#include <algorithm>
#include <map>

#include "batching/links.h"

namespace ferrule::batching {

using namespace ir;

namespace {

/// Sorts the axes that have the length into sets, within which they meet position for position.
class AxisSets {
 public:
  /// A value's id, and one of its axes.
  using Axis = std::pair<size_t, int>;

  explicit AxisSets(const Single& single) : length_(single.length) {
    for (const Node* node : single.graph->body.nodes) {
      if (!node->outputs.empty()) add(*node);
    }
  }

  Axis set_of(Axis axis) const {
    while (parents_.contains(axis)) axis = parents_.at(axis);
    return axis;
  }

 private:
  void add(const Node& node) {
    const AxisMap map = links_of(node);
    const Value output = node.output();
    // Those that the operator works along, which all line up.
    std::vector<Axis> along;
    std::vector<int> kept;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value input = node.inputs[i];
      for (int axis = 0; input && axis < input.rank(); ++axis) {
        if (input.extent(axis) != length_) continue;
        const int becomes = kept.emplace_back(kept_axis(map, i, axis));
        if (becomes < 0) along.emplace_back(input.id(), axis);
        if (becomes >= 0) join({input.id(), axis}, {output.id(), becomes});
      }
    }
    for (int axis = 0; !along.empty() && axis < output.rank(); ++axis) {
      if (output.extent(axis) == length_ && std::ranges::count(kept, axis) == 0)
        along.emplace_back(output.id(), axis);
    }
    for (const Axis& axis : along) join(along.front(), axis);
  }

  void join(const Axis& a, const Axis& b) {
    const Axis first = set_of(a);
    const Axis second = set_of(b);
    if (first != second) parents_[std::max(first, second)] = std::min(first, second);
  }

  Size length_;
  std::map<Axis, Axis> parents_;
};

}  // namespace

void require_one_sequence(const Single& single, size_t mask) {
  const Block& body = single.graph->body;
  const auto reads_mask = [&](const Node* node) {
    return std::ranges::any_of(node->inputs, [&](Value x) { return x && x.is(body.parameters[mask]); });
  };
  // A mask that the model does not read can only be there to mark the padding.
  if (std::ranges::none_of(body.nodes, reads_mask)) return;
  const AxisSets sets(single);
  const auto positions_of = [&](Value port) { return sets.set_of({port.id(), 1}); };
  for (size_t i = 0; i < body.parameters.size(); ++i) {
    const AxisSets::Axis positions = positions_of(body.parameters[i]);
    if (token_axis(body.parameters[i], single.length) == 1 &&
        positions != positions_of(body.parameters[mask]) &&
        std::ranges::count(body.results, positions, positions_of) > 0)
      unsupported("input {} never lines up with the mask", in_quotes(single.graph->input_names[i]));
  }
}

}  // namespace ferrule::batching
