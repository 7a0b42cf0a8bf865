// Operators that move elements. Most are views, and cost no step.
#include "backends/cpu/compile/lowering.h"
#include "ir/ops/bit_cast.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

void lower_transpose(Lowering& lowering, const Node& node) {
  lowering.define(node.output(), lowering.read(node.input(0)).transposed(node.as<Transpose>()->order));
}

void lower_slice(Lowering& lowering, const Node& node) {
  const Slice& op = *node.as<Slice>();
  lowering.define(node.output(), lowering.read(node.input(0)).sliced(op.axis, op.start, op.count, op.step));
}

void lower_broadcast(Lowering& lowering, const Node& node) {
  lowering.define(node.output(), lowering.read(node.input(0)).broadcast(node.output().shape()));
}

void lower_bit_cast(Lowering& lowering, const Node& node) {
  View view = lowering.read(node.input(0));
  view.dtype = node.output().dtype();
  lowering.define(node.output(), std::move(view));
}

void lower_reshape(Lowering& lowering, const Node& node) {
  const View x = lowering.read(node.input(0));
  if (std::optional<View> view = x.reshaped(node.output().shape())) {
    lowering.define(node.output(), std::move(*view));
    return;
  }
  const auto takes_old_shape = [&](const View& view) { return view.reshaped(x.shape).has_value(); };
  const View y = lowering.write(node.output(), {row_major(node.output().shape().size()), takes_old_shape});
  lowering.copy(x, *y.reshaped(x.shape));
}

void lower_concat(Lowering& lowering, const Node& node) {
  const int axis = node.as<Concat>()->axis;
  const View joined = place_concat(lowering, node, lowering.following_order(node));
  Size start;
  for (const Value part : node.inputs) {
    lowering.copy(lowering.read(part), joined.sliced(axis, start, part.extent(axis)));
    start = start + part.extent(axis);
  }
}

void lower_pad(Lowering& lowering, const Node& node) {
  const Pad& op = *node.as<Pad>();
  const Order order = lowering.following_order(node);
  const View y = lowering.write(node.output(), like(order, node.output().shape()));
  const View value = lowering.read(node.input(1));
  fb::PadT step;
  step.kind = static_cast<uint8_t>(op.kind);
  lowering.emit(step, {lowering.read(node.input(0)).transposed(order), value}, {y.transposed(order)},
                permuted(op.before, order));
}

void lower_iota(Lowering& lowering, const Node& node) {
  lowering.emit(fb::IotaT(), {}, {lowering.write(node.output(), Layout::dense(1))});
}

/// Gives `view` the axes of `shape` from `first` up to `last`, at `place`, as ones along which it repeats.
View repeated_along(View view, int place, const Shape& shape, int first, int last) {
  for (int axis = last; axis-- > first;) view = view.repeated(place, shape[static_cast<size_t>(axis)]);
  return view;
}

/// Constant indices that move evenly along each of their axes, as those of sliding windows do, make a view.
std::optional<View> gathered_view(Lowering& lowering, const Node& node) {
  const Tensor* indices = node.input(1).constant();
  if (indices == nullptr || indices->count() == 0 || node.input(0).constant() != nullptr) return std::nullopt;
  const int axis = node.as<Gather>()->axis;
  const std::vector<int64_t> values = indices->integers();
  const auto [least, most] = std::ranges::minmax(values);
  if (least < 0 || most >= node.input(0).extent(axis).range().min) return std::nullopt;

  View view = lowering.read(node.input(0));
  const Size stride = view.strides[static_cast<size_t>(axis)];
  view.shape = node.output().shape();
  view.offset = view.offset + stride * values[0];
  view.strides.erase(view.strides.begin() + axis);
  size_t inner = 1;
  for (size_t i = indices->shape().size(); i-- > 0;) {
    const auto extent = static_cast<size_t>(indices->shape()[i]);
    const int64_t step = extent > 1 ? values[inner] - values[0] : 0;
    for (size_t at = inner; at < inner * extent; ++at) {
      if (values[at] - values[at - inner] != step) return std::nullopt;
    }
    view.strides.insert(view.strides.begin() + axis, stride * step);
    inner *= extent;
  }
  return view;
}

void lower_gather(Lowering& lowering, const Node& node) {
  if (std::optional<View> view = gathered_view(lowering, node))
    return lowering.define(node.output(), std::move(*view));
  const int axis = node.as<Gather>()->axis;
  const Shape& shape = node.output().shape();
  const int end = axis + node.input(1).rank();
  Order axis_first = row_major(node.input(0).shape().size());
  std::rotate(axis_first.begin(), axis_first.begin() + axis, axis_first.begin() + axis + 1);
  const View data =
      repeated_along(lowering.read(node.input(0)).transposed(axis_first), axis + 1, shape, axis, end);
  const View indices =
      repeated_along(lowering.read(node.input(1)), node.input(1).rank(), shape, end, node.output().rank())
          .broadcast(shape);
  lowering.emit(fb::GatherT(), {data, indices},
                {lowering.write(node.output(), like(row_major(shape.size()), shape))});
}

/// Appends each index to `operands`, and returns `data` with the indices' axes, all as a kernel takes them.
View add_indices(Lowering& lowering, const View& data, std::span<const Value> indices, const Shape& shape,
                 std::vector<View>& operands) {
  const auto indexed = static_cast<int>(indices.size());
  const int picked = static_cast<int>(shape.size()) - (data.rank() - indexed);
  for (const Value index : indices) {
    operands.push_back(
        repeated_along(lowering.read(index), index.rank(), shape, picked, static_cast<int>(shape.size()))
            .broadcast(shape));
  }
  View view = repeated_along(data, indexed, shape, 0, picked);
  std::ranges::copy(shape, view.shape.begin() + indexed);
  return view;
}

void lower_index(Lowering& lowering, const Node& node) {
  const Shape& shape = node.output().shape();
  std::vector<View> operands(1);
  const View data =
      add_indices(lowering, lowering.read(node.input(0)), std::span(node.inputs).subspan(1), shape, operands);
  operands[0] = data;
  lowering.emit(fb::GatherT(), operands,
                {lowering.write(node.output(), like(row_major(shape.size()), shape))});
}

/// Where a scatter works: a place that holds its data, and may be changed.
View scatter_target(Lowering& lowering, const Node& node) {
  const Value data = node.input(0);
  if (const Lowering::Patch* patch = lowering.patch_of(node.output())) {
    lowering.define(node.output(), patch->next);
    return patch->next;
  }
  View source = lowering.read(data);
  if (lowering.has_one_use(data) && lowering.owns_buffer(data)) {
    lowering.define(node.output(), source);
    lowering.mark_owner(node.output());
    return source;
  }
  View target = lowering.write(node.output(), like(source.order(), data.shape()));
  lowering.copy(source, target);
  return target;
}

void lower_scatter(Lowering& lowering, const Node& node) {
  const auto indexed = [&](const View& data, std::vector<View>& operands) {
    return add_indices(lowering, data, std::span(node.inputs).subspan(2), node.input(1).shape(), operands);
  };
  std::vector<View> operands{lowering.read(node.input(1))};
  const View target = indexed(scatter_target(lowering, node), operands);
  fb::ScatterT step;
  step.kind = static_cast<uint8_t>(node.as<Scatter>()->kind);
  lowering.emit(step, operands, {target});

  const Lowering::Patch* patch = lowering.patch_of(node.output());
  if (patch == nullptr) return;
  for (View& operand : operands) operand = lowering.kept_until_commit(operand);
  std::vector<View> same_indices;
  lowering.at_commit([&lowering, step, operands, current = indexed(patch->current, same_indices)] {
    lowering.emit(step, operands, {current});
  });
}

}  // namespace

std::vector<Rule> movement_rules() {
  return {{typeid(Transpose), lower_transpose}, {typeid(Slice), lower_slice},
          {typeid(Broadcast), lower_broadcast}, {typeid(Reshape), lower_reshape},
          {typeid(Concat), lower_concat},       {typeid(Pad), lower_pad},
          {typeid(Iota), lower_iota},           {typeid(Gather), lower_gather},
          {typeid(Index), lower_index},         {typeid(Scatter), lower_scatter},
          {typeid(BitCast), lower_bit_cast}};
}

}  // namespace ferrule::cpu
