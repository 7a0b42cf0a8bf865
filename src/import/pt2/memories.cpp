#include "import/pt2/memories.h"

#include <algorithm>

#include "import/aten/operators.h"

namespace ferrule::pt2 {
namespace {

[[noreturn]] void refuse_layout() {
  unsupported("as_strided is used on a tensor that is not row-major: call contiguous() on it first");
}

std::optional<int64_t> fixed_offset(const Json& tensor) {
  const Json* offset = find_member(member(tensor, "storage_offset"), "as_int");
  return offset != nullptr ? std::optional(integer_of(*offset)) : std::nullopt;
}

bool lies_in_order(const std::vector<int64_t>& sizes, const std::vector<int64_t>& strides,
                   const ir::Order& order) {
  int64_t step = 1;
  for (size_t i = order.size(); i-- > 0;) {
    const auto axis = static_cast<size_t>(order[i]);
    if (sizes[axis] > 1 && strides[axis] != step) return false;
    step = saturating_mul(step, std::max<int64_t>(sizes[axis], 1));
  }
  return true;
}

/// A tensor's axes, the outermost in memory first.
ir::Order memory_order(const Json& tensor) {
  const auto sizes = example_sizes(member(tensor, "sizes"));
  const auto strides = example_sizes(member(tensor, "strides"));
  if (!sizes || !strides || sizes->size() != strides->size() || fixed_offset(tensor) != 0) refuse_layout();
  ir::Order order = ir::row_major(sizes->size());
  if (lies_in_order(*sizes, *strides, order)) return order;
  std::ranges::stable_sort(order, std::greater(),
                           [&](int axis) { return (*strides)[static_cast<size_t>(axis)]; });
  if (!lies_in_order(*sizes, *strides, order)) refuse_layout();
  return order;
}

}  // namespace

void Memories::follow(aten::Node& node, const Json& operand, aten::Graph& graph) {
  const aten::Variant variant = aten::find_operator(node.target);
  const auto* base = node.arguments.empty() ? nullptr : node.arguments[0].as<aten::Reference>();
  if (!variant || base == nullptr || variant.op->schema.parameters.empty()) return;
  const auto found = owners_.find(base->name);
  const Owner owner = found != owners_.end() ? found->second : Owner{base->name, &operand};
  if (variant.writes(0) && copied_.contains(owner.name)) refuse_layout();
  if (node.target.starts_with("aten::as_strided")) lay_out_as_torch(node, operand, owner, graph);
  if (variant.may_alias() && !node.copies)
    for_each_reference(node.result, [&](const std::string& name) { owners_[name] = owner; });
}

void Memories::lay_out_as_torch(aten::Node& node, const Json& operand, const Owner& owner,
                                aten::Graph& graph) {
  const ir::Order order = memory_order(*owner.recorded);
  if (std::ranges::is_sorted(order)) return;
  if (node.target == "aten::as_strided_scatter") refuse_layout();
  aten::Argument::List axes;
  for (const int axis : order) axes.push_back({int64_t{axis}});
  const aten::Argument copy{aten::Reference{node.name + " memory"}};
  graph.nodes.push_back({node.name, "aten::permute_copy", {{aten::Reference{owner.name}}, {axes}}, {}, copy});
  copied_.insert(owner.name);
  node.arguments[0] = copy;

  constexpr size_t kOffset = 3;
  if (!node.keywords.empty()) return;
  if (node.arguments.size() == kOffset + 1 && node.arguments.back().as<std::monostate>() != nullptr)
    node.arguments.pop_back();
  if (node.arguments.size() > kOffset) return;
  const std::optional<int64_t> offset = fixed_offset(operand);
  if (!offset) refuse_layout();
  node.arguments.push_back({*offset});
}

}  // namespace ferrule::pt2
