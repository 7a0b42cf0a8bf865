#include "ir/queries.h"

#include "ir/ops.h"

namespace ferrule::ir {

bool is_elementwise(const Node& node) { return dynamic_cast<const Elementwise*>(node.op.get()) != nullptr; }

Values values_used_by(const Node& node) {
  Values used = node.inputs;
  for (const Block& region : node.regions) {
    used.insert(used.end(), region.results.begin(), region.results.end());
    for (const Node* inner : region.nodes) {
      const Values more = values_used_by(*inner);
      used.insert(used.end(), more.begin(), more.end());
    }
  }
  std::erase_if(used, [](Value value) { return !value; });
  return used;
}

Shape dimensions_bound_by(const Node& node) {
  if (const auto* read = node.as<ReadSize>()) return {read->dimension};
  if (const auto* branch = node.as<If>()) return branch->new_dimensions;
  return node.as<Loop>() != nullptr ? node.as<Loop>()->new_dimensions : Shape();
}

Value before_rearranging(Value value) {
  while (value.made_by<Reshape>() != nullptr || value.made_by<Transpose>() != nullptr)
    value = value.node()->input(0);
  return value;
}

}  // namespace ferrule::ir
