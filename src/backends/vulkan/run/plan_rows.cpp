// The steps in which several threads share a row, as shaders/lanes.glsl describes.
#include <algorithm>

#include "backends/vulkan/run/dispatch.h"
#include "base/kinds.h"

namespace ferrule::vulkan {
namespace {

/// Returns how many threads each row of `length` elements gets.
int64_t share_rows(const std::vector<Axis>& axes, int64_t length, Dispatch& dispatch) {
  constexpr int64_t kElementsPerLane = 4;
  const auto lanes = static_cast<int64_t>(std::bit_floor(
      static_cast<uint64_t>(std::clamp<int64_t>(length / kElementsPerLane, 1, kThreadsPerGroup))));
  dispatch.spread_over(axes);
  dispatch.groups = ceil_div(dispatch.parameters.count, kThreadsPerGroup / lanes);
  return lanes;
}

int64_t last_extent(const View& view) { return view.shape[view.rank - 1]; }

struct Reduction {
  int kind;
  std::vector<Axis> kept;
  std::vector<Axis> reduced;
  int64_t total;
  /// How many of the `total` go into one output.
  int64_t share;
  float divisor;
};

Dispatch plan_pass(const Reduction& reduction, const View& from, const View& to) {
  Dispatch dispatch({Shader::kReduce}, to, {&from, 1});
  const int64_t lanes = share_rows(reduction.kept, reduction.share, dispatch);
  dispatch.set_arguments(lanes, reduction.kind, dispatch.add_axes(reduction.reduced), reduction.total,
                         reduction.share, reduction.divisor);
  return dispatch;
}

}  // namespace

Dispatches plan_reduce(const Step& step) {
  const View& x = step.inputs[0];
  const View& y = step.output;
  Reduction whole{step.as<fb::Reduce>().kind(), {}, {}};
  for (size_t axis = 0; axis < x.rank; ++axis) {
    (axis < y.rank ? whole.kept : whole.reduced)
        .push_back({x.shape[axis], {axis < y.rank ? y.strides[axis] : 0, x.strides[axis]}});
  }
  whole.share = whole.total = count_of(whole.reduced);
  whole.divisor =
      ReduceKind{step.as<fb::Reduce>().kind()} == ReduceKind::kMean ? static_cast<float>(whole.total) : 1;

  // A few long rows would leave most of a device idle, so they are reduced in parts first.
  constexpr int64_t kLeastShare = 4096;
  const int64_t parts = std::min(whole.total / kLeastShare, View::kScratchWords / y.count());
  // The parts take an axis of their own.
  if (parts < 2 || x.rank == kMaxRank) return {plan_pass(whole, x, y)};
  Reduction first{whole.kind, whole.kept, whole.reduced, whole.total, ceil_div(whole.total, parts), 1};
  Reduction second{whole.kind, whole.kept, {{parts, {0, 1}}}, parts, parts, whole.divisor};
  int64_t stride = parts;
  for (size_t axis = y.rank; axis-- > 0; stride *= y.shape[axis])
    first.kept[axis].strides[0] = second.kept[axis].strides[1] = stride;
  first.kept.push_back({parts, {1}});
  first.kept.back().strides[Dispatch::kCoordinates] = first.share;
  const View partial = View::of_words(View::kScratch, stride);
  return {plan_pass(first, x, partial), plan_pass(second, partial, y)};
}

Dispatch plan_arg_reduce(const Step& step) {
  Dispatch dispatch({Shader::kArgReduce}, step.output, step.inputs);
  const View& x = step.inputs[0];
  const auto& attributes = step.as<fb::ArgReduce>();
  dispatch.set_arguments(share_rows(dispatch.axes(x.rank - 1), last_extent(x), dispatch), last_extent(x),
                         x.strides[x.rank - 1], attributes.smallest(), attributes.last_of_ties());
  return dispatch;
}

Dispatch plan_softmax(const Step& step) {
  Dispatch dispatch({Shader::kSoftmax}, step.output, step.inputs);
  const int64_t length = last_extent(step.output);
  dispatch.set_arguments(share_rows(dispatch.axes(step.output.rank - 1), length, dispatch), length,
                         step.as<fb::Softmax>().log());
  return dispatch;
}

Dispatch plan_norm(const Step& step) {
  Dispatch dispatch({Shader::kNorm}, step.output, step.inputs);
  const int64_t length = last_extent(step.output);
  std::vector<Axis> axes = dispatch.axes(step.output.rank - 1);
  // The scale and the bias have none of these axes.
  for (Axis& axis : axes) axis.strides[2] = axis.strides[3] = 0;
  dispatch.set_arguments(share_rows(axes, length, dispatch), length, step.as<fb::Norm>().rms(),
                         step.as<fb::Norm>().epsilon(), step.inputs[1].present(), step.inputs[2].present());
  return dispatch;
}

}  // namespace ferrule::vulkan
