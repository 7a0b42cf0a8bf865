#include "batching/links.h"

#include "batching/indices.h"
#include "ir/ops/indexing.h"

namespace ferrule::batching {

using namespace ir;

AxisMap links_of(const Node& node) {
  if (node.as<Index>() == nullptr) return node.op->axes(node);
  const Value data = node.input(0);
  const int indexed = static_cast<int>(node.inputs.size()) - 1;
  const int rank = node.output().rank() - (data.rank() - indexed);
  AxisMap map;
  for (int axis = indexed; axis < data.rank(); ++axis) map.push_back({0, axis, axis - indexed + rank});
  for (int input = 1; input <= indexed; ++input) {
    const Value index = node.input(static_cast<size_t>(input));
    const int lead = rank - index.rank();
    for (int axis = 0; axis < index.rank(); ++axis) {
      if (index.extent(axis) != 1) map.push_back({input, axis, lead + axis});
    }
    const int counted = counting_axis(index);
    if (counted >= 0 && index.extent(counted) == data.extent(input - 1))
      map.push_back({0, input - 1, lead + counted});
  }
  return map;
}

int kept_axis(const AxisMap& map, size_t input, int axis) {
  for (const AxisLink& link : map) {
    if (link.input != static_cast<int>(input) || link.input_axis != axis) continue;
    const Window& window = link.window;
    const bool is_one_tap = link.kind == AxisLink::Kind::kWindowed && window.size == 1 &&
                            window.stride == 1 && window.pad_before == 0 && window.pad_after == 0 &&
                            !window.count;
    if (link.kind == AxisLink::Kind::kKept || is_one_tap) return link.output_axis;
  }
  return -1;
}

}  // namespace ferrule::batching
