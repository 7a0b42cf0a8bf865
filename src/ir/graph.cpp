#include "ir/graph.h"

#include <algorithm>

#include "base/limits.h"
#include "ir/budget.h"
#include "ir/error.h"
#include "ir/ops/sizes.h"

namespace ferrule::ir {

std::string Type::to_string() const { return name_of(dtype) + ir::to_string(shape); }

int Value::axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank())
    fail("there is no axis {} in a tensor of shape {}", axis, to_string(shape()));
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

const Tensor* Value::constant() const {
  const auto* constant = made_by<Constant>();
  return constant != nullptr ? &constant->tensor : nullptr;
}

Builder& Value::builder() const { return *data_->graph->builder_; }

std::string Origin::describe() const { return fmt::format("node {} ({})", in_quotes(name), printable(op)); }

bool Node::holds(const std::type_info& type) const {
  const Op* held = op.get();
  return held != nullptr && typeid(*held) == type;
}

Value Graph::add_input(std::string input_name, Type type) {
  if (type.shape.size() > kMaxRank)
    require_within(&ferrule_limits::rank, type.shape.size(),
                   "input " + in_quotes(input_name) + " has {} axes");
  for (const Size& extent : type.shape) {
    if (extent.is_constant() && extent.constant() > kMaxElements)
      fail("input {} of shape {} is too large", in_quotes(input_name), to_string(type.shape));
  }
  input_names.push_back(std::move(input_name));
  return body.parameters.emplace_back(new_value(std::move(type), nullptr));
}

void Graph::add_output(std::string output_name, Value value) {
  output_names.push_back(std::move(output_name));
  body.results.push_back(value);
}

Size Graph::new_dimension(std::string dimension_name, Range range) {
  const int id = dimension_count_++;
  return Size(
      Dimension{id, dimension_name.empty() ? fmt::format("size_{}", id) : std::move(dimension_name), range});
}

Value Graph::new_value(Type type, Node* node) {
  return Value(&values_.emplace_back(Value::Data{values_.size(), std::move(type), node, this}));
}

void keep_axes(AxisMap& map, const Node& node, int input, const std::vector<int>& except) {
  const Value x = node.input(static_cast<size_t>(input));
  if (!x) return;
  const int lead = node.output().rank() - x.rank();
  for (int axis = std::max(0, -lead); axis < x.rank(); ++axis) {
    const bool is_broadcast = x.extent(axis) == 1 && node.output().extent(axis + lead) != 1;
    if (!is_broadcast && std::ranges::find(except, axis) == except.end())
      map.push_back({input, axis, axis + lead});
  }
}

}  // namespace ferrule::ir
