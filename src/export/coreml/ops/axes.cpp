// MIL takes five axes. A tensor with more is only ever made and read by reshapes, which need not show it.
#include <algorithm>
#include <numeric>

#include "export/coreml/table.h"
#include "ir/ops/selection.h"
#include "ir/ops/transforms.h"
#include "ir/queries.h"

namespace ferrule::coreml {
namespace {

/// [all before the axis, the axis, all after it].
Value around(Value x, int axis) {
  return reshape(x, {product(extents(x, 0, axis)), x.extent(axis), product(extents(x, axis + 1, x.rank()))});
}

Value along(Value x, int axis, const std::function<Value(Value)>& change) {
  const Value y = change(around(x, axis));
  Shape shape = x.shape();
  shape[static_cast<size_t>(axis)] = y.extent(1);
  return reshape(y, shape);
}

Values shaped_as_outputs(const Site& s, Values outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = reshape(outputs[i], s.node().outputs[i].shape());
  return outputs;
}

/// For an operator with an `axis`, which its first `count` inputs have.
template <class T>
Values on_middle_axis(const Site& s, size_t count = 1) {
  auto op = std::make_shared<T>(s.op<T>());
  Values inputs = s.node().inputs;
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = i < count ? around(inputs[i], op->axis) : reshape(inputs[i], {product(inputs[i].shape())});
  op->axis = 1;
  return shaped_as_outputs(s, s.builder().add(std::move(op), std::move(inputs)));
}

/// For an operator that treats all positions of the axes before its last `kept` alike.
Values on_flat_batch(const Site& s, int kept) {
  const Shape batch = extents(s.node().output(), 0, s.node().output().rank() - kept);
  Values inputs = s.node().inputs;
  for (Value& x : inputs) {
    if (!x || x.rank() <= kept) continue;
    const Shape tail = extents(x, x.rank() - kept, x.rank());
    const bool is_shared = product(extents(x, 0, x.rank() - kept)) == 1;
    x = is_shared ? reshape(x, tail) : reshape(broadcast(x, join(batch, tail)), join({product(batch)}, tail));
  }
  return shaped_as_outputs(s, s.builder().add(s.node().op, std::move(inputs)));
}

Value broadcast_by_axes(Value x, const Shape& shape) {
  x = reshape(x, join(Shape(shape.size() - x.shape().size(), 1), x.shape()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size& extent = shape[static_cast<size_t>(axis)];
    x = along(x, axis, [&](Value y) { return broadcast(y, {y.extent(0), extent, y.extent(2)}); });
  }
  return x;
}

/// Axes that stay neighbours move as one. If that leaves too many, they move one after the other.
Value transposed_in_groups(Value x, const ir::Order& order) {
  std::vector<int> moved;
  std::ranges::copy_if(order, std::back_inserter(moved), [&](int axis) { return x.extent(axis) != 1; });
  std::vector<std::pair<int, Size>> groups;
  for (size_t i = 0; i < moved.size(); ++i) {
    if (i > 0 && moved[i] > moved[i - 1] && product(extents(x, moved[i - 1] + 1, moved[i])) == 1) {
      groups.back().second = groups.back().second * x.extent(moved[i]);
    } else {
      groups.emplace_back(moved[i], x.extent(moved[i]));
    }
  }
  auto now = groups;
  std::ranges::sort(now, {}, &std::pair<int, Size>::first);
  const auto extents_of = [&](size_t first, size_t last) {
    Shape shape;
    for (size_t i = first; i < last; ++i) shape.push_back(now[i].second);
    return shape;
  };
  const auto place_of = [&](size_t group) { return std::ranges::find(now, groups[group]) - now.begin(); };
  if (groups.size() <= kMostAxes) {
    ir::Order fewer;
    for (size_t i = 0; i < groups.size(); ++i) fewer.push_back(static_cast<int>(place_of(i)));
    return transpose(reshape(x, extents_of(0, now.size())), fewer);
  }
  for (size_t to = 0; to < groups.size(); ++to) {
    const auto from = static_cast<size_t>(place_of(to));
    if (from == to) continue;
    const Shape shape{product(extents_of(0, to)), product(extents_of(to, from)), now[from].second,
                      product(extents_of(from + 1, now.size()))};
    x = move_axis(reshape(x, shape), 2, 1);
    const auto at = [&](size_t index) { return now.begin() + static_cast<ptrdiff_t>(index); };
    std::rotate(at(to), at(from), at(from + 1));
  }
  return x;
}

Value padded_by_axes(const Site& s, const ir::Pad& op) {
  Value x = s.input(0);
  const Value fill = s.input(1) ? reshape(s.input(1), {}) : Value();
  for (size_t axis = 0; axis < op.before.size(); ++axis) {
    x = along(x, static_cast<int>(axis), [&](Value y) {
      return pad(y, {0, op.before[axis], 0}, {0, op.after[axis], 0}, op.kind, fill);
    });
  }
  return x;
}

Value reduced_by_axes(Value x, const ir::Reduce& op) {
  for (const int axis : op.reduced) x = along(x, axis, [&](Value y) { return reduce(op.kind, y, {1}); });
  return x;
}

}  // namespace

Values with_fewer_axes(const Site& s) {
  const ir::Node& node = s.node();
  const auto has_too_many = [](Value x) { return x && x.rank() > kMostAxes; };
  if (std::ranges::none_of(node.inputs, has_too_many) && std::ranges::none_of(node.outputs, has_too_many))
    return {};
  if (is_elementwise(node)) return on_flat_batch(s, 0);
  if (node.as<ir::Norm>() != nullptr) return on_flat_batch(s, 1);
  if (node.as<ir::MatMul>() != nullptr) return on_flat_batch(s, 2);
  if (node.as<ir::Concat>() != nullptr) return on_middle_axis<ir::Concat>(s, node.inputs.size());
  if (node.as<ir::Slice>() != nullptr) return on_middle_axis<ir::Slice>(s);
  if (node.as<ir::Gather>() != nullptr) return on_middle_axis<ir::Gather>(s);
  if (node.as<ir::Softmax>() != nullptr) return on_middle_axis<ir::Softmax>(s);
  if (node.as<ir::ArgReduce>() != nullptr) return on_middle_axis<ir::ArgReduce>(s);
  if (node.as<ir::Accumulate>() != nullptr) return on_middle_axis<ir::Accumulate>(s);
  if (node.as<ir::TopK>() != nullptr) return on_middle_axis<ir::TopK>(s);
  if (node.as<ir::Broadcast>() != nullptr) return {broadcast_by_axes(s.input(0), s.type().shape)};
  if (const auto* op = node.as<ir::Transpose>())
    return shaped_as_outputs(s, {transposed_in_groups(s.input(0), op->order)});
  if (const auto* op = node.as<ir::Pad>()) return {padded_by_axes(s, *op)};
  if (const auto* op = node.as<ir::Reduce>()) return {reduced_by_axes(s.input(0), *op)};
  return {};
}

}  // namespace ferrule::coreml
