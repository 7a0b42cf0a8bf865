#include "ir/ops/movement.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/builder.h"
#include "ir/ops/elementwise.h"

namespace ferrule::ir {
namespace {

void require_extents(Builder& builder, const Shape& shape) {
  for (const Size& extent : shape)
    builder.require_nonnegative(extent, "a size cannot be negative, but is {}", {extent});
}

/// "[{}, {}]", for a message whose values are a shape's extents.
std::string placeholders(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(std::vector<std::string_view>(shape.size(), "{}"), ", "));
}

Shape joined(Shape a, const Shape& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// The message is made only where it is needed, since most conditions hold at compile time.
void require_of_shapes(Builder& builder, const Size& condition, std::string_view format, const Shape& a,
                       const Shape& b) {
  if (condition != 1)
    builder.require(condition, fmt::format(fmt::runtime(format), placeholders(a), placeholders(b)),
                    joined(a, b));
}

}  // namespace

std::vector<Type> Reshape::infer(const Values& inputs, Builder& builder) const {
  const Value x = inputs[0];
  require_extents(builder, shape);
  require_of_shapes(builder, equal(product(x.shape()), product(shape)), "cannot reshape {} to {}", x.shape(),
                    shape);
  return {{x.dtype(), shape}};
}

Value Reshape::simplify(const Values& inputs) const {
  const Value x = inputs[0];
  if (x.shape() == shape) return x;
  if (x.made_by<Reshape>() != nullptr) return reshape(x.node()->input(0), shape);
  const auto extents = constant_extents(shape);
  const auto view = x.constant() != nullptr && extents ? x.constant()->reshaped(*extents) : std::nullopt;
  return view ? x.builder().constant(*view) : Value();
}

AxisMap Reshape::axes(const Node& node) const {
  AxisMap map;
  for (const AxisGroup& group : match_axes(node.input(0).shape(), shape)) {
    const size_t taken = group.from_end - group.from_begin;
    const size_t given = group.to_end - group.to_begin;
    if (taken > 1 && given > 1) continue;
    auto kind = taken > 1 ? AxisLink::Kind::kMerged : AxisLink::Kind::kKept;
    if (given > 1) kind = AxisLink::Kind::kSplit;
    for (size_t from = group.from_begin; from < group.from_end; ++from) {
      for (size_t to = group.to_begin; to < group.to_end; ++to)
        map.push_back({0, static_cast<int>(from), static_cast<int>(to), kind});
    }
  }
  return map;
}

std::string Transpose::attributes() const { return fmt::format("{}", fmt::join(order, ",")); }

std::vector<Type> Transpose::infer(const Values& inputs, Builder& /*builder*/) const {
  if (!std::ranges::is_permutation(order, row_major(inputs[0].shape().size()))) {
    fail("[{}] is not an order of the axes of {}", attributes(), to_string(inputs[0].shape()));
  }
  return {{inputs[0].dtype(), permuted(inputs[0].shape(), order)}};
}

Value Transpose::simplify(const Values& inputs) const {
  const Value x = inputs[0];
  if (std::ranges::is_sorted(order)) return x;
  if (const auto* inner = x.made_by<Transpose>())
    return transpose(x.node()->input(0), permuted(inner->order, order));
  return x.constant() != nullptr ? x.builder().constant(x.constant()->transposed(order)) : Value();
}

AxisMap Transpose::axes(const Node& /*node*/) const {
  AxisMap map;
  for (size_t axis = 0; axis < order.size(); ++axis) map.push_back({0, order[axis], static_cast<int>(axis)});
  return map;
}

std::string Slice::attributes() const { return fmt::format("axis={}", axis); }

std::vector<Type> Slice::infer(const Values& inputs, Builder& builder) const {
  require_extents(builder, {count});
  Type type = inputs[0].type();
  type.shape[static_cast<size_t>(axis)] = count;
  return {type};
}

Value Slice::simplify(const Values& inputs) const {
  const Value x = inputs[0];
  if (start == 0 && count == x.extent(axis) && (step == 1 || count == 1)) return x;
  if (x.constant() == nullptr || !constant_extents(sizes())) return {};
  return x.builder().constant(
      x.constant()->sliced(static_cast<size_t>(axis), start.constant(), count.constant(), step.constant()));
}

AxisMap Slice::axes(const Node& node) const {
  AxisMap map;
  keep_axes(map, node, 0, {axis});
  if (step.is_constant() && step.constant() > 0 && step.constant() < kInt64Max / 2) {
    const Size after = start + (count - 1) * (count == 1 ? 0 : step) + 1 - node.input(0).extent(axis);
    map.push_back({0, axis, axis, AxisLink::Kind::kWindowed, {1, step.constant(), 1, -start, after}});
  }
  return map;
}

std::vector<Type> Broadcast::infer(const Values& inputs, Builder& builder) const {
  const Shape& from = inputs[0].shape();
  require_extents(builder, shape);
  Size fits = from.size() <= shape.size() ? 1 : 0;
  for (size_t i = 1; fits != 0 && i <= from.size(); ++i) {
    const Size& extent = from[from.size() - i];
    fits = min(fits, either(equal(extent, 1), equal(extent, shape[shape.size() - i])));
  }
  require_of_shapes(builder, fits, "cannot broadcast {} to {}", from, shape);
  return {{inputs[0].dtype(), shape}};
}

Value Broadcast::simplify(const Values& inputs) const {
  const Value x = inputs[0];
  if (x.shape() == shape) return x;
  const auto extents = constant_extents(shape);
  return x.constant() != nullptr && extents ? x.builder().constant(x.constant()->broadcast(*extents))
                                            : Value();
}

AxisMap Broadcast::axes(const Node& node) const {
  AxisMap map;
  keep_axes(map, node, 0);
  return map;
}

std::string Concat::attributes() const { return fmt::format("axis={}", axis); }

std::vector<Type> Concat::infer(const Values& inputs, Builder& builder) const {
  require_same_dtype(inputs);
  Type type = inputs[0].type();
  for (const Value part : std::span(inputs).subspan(1)) {
    if (part.rank() != inputs[0].rank())
      fail("cannot join {} and {}", to_string(inputs[0].shape()), to_string(part.shape()));
    for (int i = 0; i < part.rank(); ++i) {
      Size& extent = type.shape[static_cast<size_t>(i)];
      extent = i == axis ? extent + part.extent(i)
                         : builder.require_equal(extent, part.extent(i),
                                                 "parts to be joined differ on another axis: {} and {}");
    }
  }
  return {type};
}

Value Concat::simplify(const Values& inputs) const {
  Values parts = inputs;
  std::erase_if(parts, [this](Value part) { return part.extent(axis) == 0; });
  if (!parts.empty() && parts.size() < inputs.size()) return concat(parts, axis);
  return inputs.size() == 1 ? inputs[0] : Value();
}

AxisMap Concat::axes(const Node& node) const {
  AxisMap map;
  for (int input = 0; input < std::ssize(node.inputs); ++input) keep_axes(map, node, input, {axis});
  return map;
}

std::string Pad::attributes() const {
  constexpr const char* kNames[] = {"constant", "edge", "reflect", "wrap"};
  return kNames[static_cast<size_t>(kind)];
}

Shape Pad::sizes() const { return joined(before, after); }

std::vector<Type> Pad::infer(const Values& inputs, Builder& builder) const {
  require_same_dtype(inputs);
  require_extents(builder, sizes());
  Type type = inputs[0].type();
  if (before.size() != type.shape.size() || after.size() != type.shape.size()) {
    fail("the padding has {} entries, but the input's shape is {}", before.size() + after.size(),
         to_string(type.shape));
  }
  if (inputs.size() > 1 && inputs[1])
    builder.require_equal(product(inputs[1].shape()), 1, "the padding value has {} elements, not {}");
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    const Size added = before[axis] + after[axis];
    if (kind != PadKind::kConstant)
      builder.require(either(less(0, type.shape[axis]), equal(added, 0)),
                      "an empty axis can only be padded with a constant");
    type.shape[axis] = type.shape[axis] + added;
  }
  return {type};
}

Value Pad::simplify(const Values& inputs) const {
  return std::ranges::all_of(sizes(), [](const Size& size) { return size == 0; }) ? inputs[0] : Value();
}

AxisMap Pad::axes(const Node& /*node*/) const {
  AxisMap map;
  for (size_t i = 0; i < before.size(); ++i) {
    const auto axis = static_cast<int>(i);
    if (before[i] == 0 && after[i] == 0) {
      map.push_back({0, axis, axis});
    } else if (kind == PadKind::kConstant) {
      map.push_back({0, axis, axis, AxisLink::Kind::kWindowed, {1, 1, 1, before[i], after[i]}});
    }
  }
  return map;
}

Value reshape(Value x, Shape shape) {
  Reshape op;
  op.shape = std::move(shape);
  return x.builder().add_one(std::move(op), {x});
}

Value transpose(Value x, Order order) {
  Transpose op;
  op.order = std::move(order);
  return x.builder().add_one(std::move(op), {x});
}

Value move_axis(Value x, int64_t from, int64_t to) {
  Order order = row_major(x.shape().size());
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, std::move(order));
}

Value slice(Value x, int64_t axis, const Size& start, const Size& count, const Size& step) {
  Slice op;
  op.axis = x.axis(axis);
  op.start = count == 0 ? 0 : start;
  op.count = count;
  op.step = count.range().max <= 1 ? 1 : step;
  return x.builder().add_one(std::move(op), {x});
}

Value pick(Value x, int64_t axis, const Size& index) {
  x.builder().require_nonnegative(x.extent(axis) - index - 1,
                                  "index {} is out of range for an axis of size {}", {index, x.extent(axis)});
  return squeeze(slice(x, axis, index, 1), {axis});
}

Value broadcast(Value x, Shape shape) {
  Broadcast op;
  op.shape = std::move(shape);
  return x.builder().add_one(std::move(op), {x});
}

Value concat(const Values& parts, int64_t axis) {
  if (parts.empty() || !std::ranges::all_of(parts, [](Value part) { return static_cast<bool>(part); }))
    fail("a part to be joined is missing");
  Concat op;
  op.axis = parts[0].axis(axis);
  return parts[0].builder().add_one(std::move(op), parts);
}

Value pad(Value x, Shape before, Shape after, PadKind kind, Value value) {
  Pad op;
  op.kind = kind;
  op.before = std::move(before);
  op.after = std::move(after);
  return x.builder().add_one(std::move(op), {x, kind == PadKind::kConstant ? value : Value()});
}

Value unsqueeze(Value x, const std::vector<int64_t>& axes) {
  const int64_t rank = x.rank() + std::ssize(axes);
  std::vector<int64_t> places;
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank) fail("there is no axis {} in a result of rank {}", axis, rank);
    places.push_back(axis < 0 ? axis + rank : axis);
  }
  std::ranges::sort(places);
  if (std::ranges::adjacent_find(places) != places.end())
    fail("an axis is named twice in [{}]", fmt::join(axes, ", "));
  Shape shape = x.shape();
  for (const int64_t place : places) shape.insert(shape.begin() + place, 1);
  return reshape(x, std::move(shape));
}

Value squeeze(Value x, const std::vector<int64_t>& axes) {
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::none_of(axes, [&](int64_t named) { return x.axis(named) == axis; })) {
      shape.push_back(x.extent(axis));
      continue;
    }
    x.builder().require_equal(x.extent(axis), 1, "cannot remove an axis of size {}: it must be {}");
    x = slice(x, axis, 0, 1);
  }
  return reshape(x, std::move(shape));
}

Value full(Builder& builder, Shape shape, double value, DType dtype) {
  return broadcast(builder.scalar(value, dtype), std::move(shape));
}

Value assume_shape(Value x, const Shape& shape) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size& extent = shape[static_cast<size_t>(axis)];
    if (x.extent(axis) != extent) x = slice(x, axis, 0, extent);
  }
  return x;
}

Shape broadcast_shapes(Builder& builder, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const Size& left = a[a.size() - i];
    const Size& right = b[b.size() - i];
    if (left == right) continue;
    require_of_shapes(builder, either(equal(left, right), either(equal(left, 1), equal(right, 1))),
                      "the shapes {} and {} do not broadcast", a, b);
    result[result.size() - i] = broadcast_extent(left, right);
  }
  return result;
}

}  // namespace ferrule::ir
