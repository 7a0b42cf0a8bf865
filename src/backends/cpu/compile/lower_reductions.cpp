// Operators that combine elements along axes or in windows.
#include <algorithm>

#include "backends/cpu/compile/lowering.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

/// `order` with `axes` moved to its end.
Order with_last(Order order, const std::vector<int>& axes) {
  std::stable_partition(order.begin(), order.end(),
                        [&](int axis) { return std::ranges::count(axes, axis) == 0; });
  return order;
}

template <class Attributes>
void emit_reduction(Lowering& lowering, const Node& node, const std::vector<int>& axes,
                    Attributes attributes) {
  const View x = lowering.read(node.input(0));
  const Order order = with_last(x.order(), axes);
  View y = lowering.write(node.output(), like(order, node.output().shape())).transposed(order);
  y.shape.resize(order.size() - axes.size());
  y.strides.resize(y.shape.size());
  lowering.emit(attributes, {x.transposed(order)}, {y});
}

void lower_reduce(Lowering& lowering, const Node& node) {
  fb::ReduceT step;
  step.kind = static_cast<uint8_t>(node.as<Reduce>()->kind);
  emit_reduction(lowering, node, node.as<Reduce>()->reduced, step);
}

void lower_arg_reduce(Lowering& lowering, const Node& node) {
  const ArgReduce& op = *node.as<ArgReduce>();
  fb::ArgReduceT step;
  step.smallest = op.smallest;
  step.last_of_ties = op.last_of_ties;
  emit_reduction(lowering, node, {op.axis}, step);
}

/// For a kernel that turns each row along `axis` into another. `rest` are its other inputs.
template <class Attributes>
void emit_rowwise(Lowering& lowering, const Node& node, int axis, Attributes attributes,
                  std::vector<View> rest = {}) {
  const Layout layout = Layout::with_unit(lowering.following_order(node), axis);
  rest.insert(rest.begin(), lowering.read(node.input(0), layout).transposed(layout.order));
  lowering.emit(attributes, std::move(rest),
                {lowering.write(node.output(), layout).transposed(layout.order)});
}

void lower_softmax(Lowering& lowering, const Node& node) {
  fb::SoftmaxT step;
  step.log = node.as<Softmax>()->log;
  emit_rowwise(lowering, node, node.as<Softmax>()->axis, step);
}

void lower_norm(Lowering& lowering, const Node& node) {
  fb::NormT step;
  step.epsilon = node.as<Norm>()->epsilon;
  step.rms = node.as<Norm>()->rms;
  emit_rowwise(
      lowering, node, node.output().rank() - 1, step,
      {lowering.read(node.input(1), Layout::dense(1)), lowering.read(node.input(2), Layout::dense(1))});
}

void lower_pool(Lowering& lowering, const Node& node) {
  const Pool& op = *node.as<Pool>();
  const Layout layout = Layout::channels_last(node.output().rank());
  fb::PoolT step;
  step.kind = static_cast<uint8_t>(op.kind);
  step.windows = image_windows(op.windows);
  Shape padding = image_padding(op.windows, &Window::pad_before);
  for (const Size& after : image_padding(op.windows, &Window::pad_after)) padding.push_back(after);
  const View x = as_image(lowering.read(node.input(0), layout));
  const View y = as_image(lowering.write(node.output(), layout));
  lowering.emit(std::move(step), {x},
                {y, op.with_places ? as_image(lowering.write(node.outputs[1], layout)) : View()}, padding);
}

/// The kernel takes a scale or a region for every axis, where the operator has them for the resized ones.
View for_every_axis(Lowering& lowering, const Node& node, Value entries,
                    const std::vector<double>& defaults) {
  if (!entries) return {};
  const std::vector<int>& resized = node.as<Resize>()->resized;
  const auto rank = static_cast<size_t>(node.output().rank());
  std::vector<double> values;
  for (const double value : defaults) values.insert(values.end(), rank, value);
  const auto place_of = [&](size_t entry) {
    return entry / resized.size() * rank + static_cast<size_t>(resized[entry % resized.size()]);
  };
  const size_t count = defaults.size() * resized.size();
  if (entries.constant() != nullptr) {
    const std::vector<double> given = entries.constant()->reals();
    for (size_t entry = 0; entry < count; ++entry) values[place_of(entry)] = given[entry];
  }
  View all = lowering.plan().store(Tensor::from_reals(values, {std::ssize(values)}), {0});
  if (entries.constant() != nullptr) return all;

  View filled = lowering.plan().allocate({all.dtype, all.shape}, {0});
  lowering.copy(all, filled);
  for (size_t entry = 0; entry < count; ++entry) {
    lowering.copy(lowering.read(entries).sliced(0, static_cast<int64_t>(entry), 1),
                  filled.sliced(0, static_cast<int64_t>(place_of(entry)), 1));
  }
  return filled;
}

void lower_resize(Lowering& lowering, const Node& node) {
  const Resize& op = *node.as<Resize>();
  fb::ResizeT step;
  step.kind = static_cast<uint8_t>(op.kind);
  step.coordinates = static_cast<uint8_t>(op.coordinates);
  step.rounding = static_cast<uint8_t>(op.rounding);
  step.axes.assign(op.resized.begin(), op.resized.end());
  std::ranges::sort(step.axes);
  step.cubic_coefficient = op.cubic_coefficient;
  step.exclude_outside = op.exclude_outside;
  step.antialias = op.antialias;
  step.extrapolation = op.extrapolation;
  const std::vector<View> inputs{lowering.read(node.input(0)),
                                 for_every_axis(lowering, node, node.input(1), {1}),
                                 for_every_axis(lowering, node, node.input(2), {0, 1})};
  lowering.emit(std::move(step), inputs,
                {lowering.write(node.output(), like(lowering.following_order(node), node.output().shape()))});
}

}  // namespace

std::vector<Rule> reduction_rules() {
  return {{typeid(Reduce), lower_reduce},   {typeid(ArgReduce), lower_arg_reduce},
          {typeid(Softmax), lower_softmax}, {typeid(Norm), lower_norm},
          {typeid(Pool), lower_pool},       {typeid(Resize), lower_resize}};
}

}  // namespace ferrule::cpu
