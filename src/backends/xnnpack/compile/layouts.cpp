#include "backends/xnnpack/compile/layouts.h"

#include <algorithm>
#include <numeric>

#include "ir/ops.h"
#include "ir/ops/resize.h"

namespace ferrule::xnnpack {

using namespace ir;

namespace {

Order without_unit_axes(Order order, const Shape& shape) {
  std::erase_if(order, [&](int axis) { return shape[static_cast<size_t>(axis)] == 1; });
  return order;
}

}  // namespace

std::optional<Order> reshaped_order(const Shape& from, const Order& order, const Shape& to) {
  const Order held = without_unit_axes(order, from);
  std::multimap<ptrdiff_t, AxisGroup> by_place;
  for (const AxisGroup& group : match_axes(from, to)) {
    Order axes(group.from_end - group.from_begin);
    std::iota(axes.begin(), axes.end(), static_cast<int>(group.from_begin));
    axes = without_unit_axes(axes, from);
    const auto found = std::search(held.begin(), held.end(), axes.begin(), axes.end());
    if (found == held.end() && !axes.empty()) return std::nullopt;
    by_place.emplace(axes.empty() ? -1 : found - held.begin(), group);
  }
  Order result;
  for (const auto& [place, group] : by_place) {
    for (size_t axis = group.to_begin; axis < group.to_end; ++axis) result.push_back(static_cast<int>(axis));
  }
  return result;
}

Order operand_order(const Order& order, int rank) {
  const int missing = static_cast<int>(order.size()) - rank;
  Order own;
  for (const int axis : order) {
    if (axis >= missing) own.push_back(axis - missing);
  }
  return own;
}

Order with_innermost(Order order, int axis) {
  std::erase(order, axis);
  order.push_back(axis);
  return order;
}

Order channels_last(int rank) { return with_innermost(row_major(static_cast<size_t>(rank)), 1); }

Shape stored_shape(const Shape& shape, const Order& order) {
  Shape stored = permuted(shape, order);
  if (stored.size() < 4) stored.insert(stored.begin() + (stored.size() > 1 ? 1 : 0), 4 - stored.size(), 1);
  return stored;
}

Layouts::Layouts(const Graph& graph, BlobBuilder& blob)
    : blob_(blob), entries_(graph.value_count()), homes_(graph.value_count()) {
  std::iota(homes_.begin(), homes_.end(), 0);
  int input = 0;
  for (const Value parameter : graph.body.parameters) {
    entry(parameter).input = input++;
    entry(parameter).input_shape = parameter.shape();
  }
  for (const Node* node : graph.body.nodes) {
    if (node->as<Slice>() != nullptr) homes_[node->output().id()] = homes_[node->input(0).id()];
  }
  for (size_t i = graph.body.nodes.size(); i-- > 0;) note_wishes(*graph.body.nodes[i]);
}

void Layouts::note_wishes(const Node& node) {
  if (node.outputs.empty()) return;
  const int rank = node.output().rank();
  Order wish = entry(node.output()).wanted;
  const auto* reduction = node.as<Reduce>();
  const auto* resize = node.as<Resize>();
  if (node.as<Conv>() != nullptr || node.as<Pool>() != nullptr ||
      (reduction != nullptr && reduction->reduced.front() >= 2) ||
      (resize != nullptr && resize->resized.front() >= 2)) {
    wish = channels_last(rank);
  } else if (node.as<MatMul>() != nullptr || node.as<Reshape>() != nullptr) {
    wish = row_major(node.input(0).shape().size());
  } else if (const auto* softmax = node.as<Softmax>()) {
    wish = with_innermost(wanted_order(node.output()), softmax->axis);
  } else if (const auto* transpose = node.as<Transpose>()) {
    wish = permuted(transpose->order, wish);
  }
  for (const Value input : node.inputs) {
    if (input && !wish.empty() && input.shape().size() == wish.size()) entry(input).wanted = wish;
  }
}

bool Layouts::is_placed(Value value) const {
  return value.constant() == nullptr && !entry(value).copies.empty();
}

Order Layouts::wanted_order(Value value) const {
  return entry(value).wanted.empty() ? row_major(value.shape().size()) : entry(value).wanted;
}

Order Layouts::order_of(Value value) {
  if (entry(value).copies.empty()) elements(value, wanted_order(value));
  return entry(value).copies.front().order;
}

int Layouts::elements(Value value, const Order& order) {
  Entry& known = entry(value);
  const Order needed = without_unit_axes(order, value.shape());
  for (const Copy& copy : known.copies) {
    if (without_unit_axes(copy.order, value.shape()) == needed) return copy.tensor;
  }
  int tensor = known.input;
  if (const Tensor* constant = value.constant()) {
    tensor = blob_.constant(constant->transposed(order), stored_shape(value.shape(), order));
  } else if (known.copies.empty()) {
    blob_.set_shape(tensor, permuted(known.input_shape, order));
  } else {
    const Copy& source = known.copies.front();
    blob::NodeT transpose;
    for (const Size& extent : permuted(value.shape(), source.order))
      transpose.sizes.push_back(blob_.size(extent));
    for (const int axis : permuted(inverse(source.order), order))
      transpose.order.push_back(static_cast<uint8_t>(axis));
    tensor = blob_.add(blob::Kind::Transpose, {source.tensor}, stored_shape(value.shape(), order),
                       std::move(transpose));
  }
  known.copies.push_back({tensor, order});
  return tensor;
}

int Layouts::read(Value value, const Order& order, const Shape& shape) {
  return blob_.reshaped(elements(value, order), shape);
}

int Layouts::read_weight(Value value, const Order& order, const Shape& shape) {
  const auto found = weights_.find(value.id());
  if (found != weights_.end() && found->second.order == order && found->second.shape == shape)
    return found->second.tensor;
  const int tensor = blob_.constant(value.constant()->transposed(order), shape);
  weights_.try_emplace(value.id(), StoredWeight{tensor, order, shape});
  return tensor;
}

void Layouts::hold(Value value, int tensor, Order order) {
  entry(value).copies.push_back({tensor, std::move(order)});
}

void Layouts::relabel(const Node& node) {
  if (node.as<Slice>() != nullptr) return;
  const Value x = node.input(0);
  const Value y = node.output();
  const Order order = order_of(x);
  if (const auto* transpose = node.as<Transpose>()) {
    hold(y, elements(x, order), permuted(inverse(transpose->order), order));
  } else if (const std::optional<Order> kept = reshaped_order(x.shape(), order, y.shape())) {
    hold(y, elements(x, order), *kept);
  } else {
    hold(y, elements(x, row_major(order.size())), row_major(y.shape().size()));
  }
}

}  // namespace ferrule::xnnpack
