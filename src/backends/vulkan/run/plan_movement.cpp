#include <cmath>
#include <cstring>

#include "backends/cpu/run/movement/resize_taps.h"
#include "backends/cpu/run/panels.h"
#include "backends/vulkan/run/dispatch.h"

namespace ferrule::vulkan {
namespace {

float constant_at(const View& list, size_t index) {
  float value = 0;
  std::memcpy(&value, list.constant + index * sizeof(value), sizeof(value));
  return value;
}

cpu::ResizeAxis resize_axis(const Step& step, size_t index) {
  const View& x = step.inputs[0];
  const View& scales = step.inputs[1];
  const View& region = step.inputs[2];
  const double ratio = static_cast<double>(step.output.shape[index]) / static_cast<double>(x.shape[index]);
  const bool crops =
      region.present() && Coordinates{step.as<fb::Resize>().coordinates()} == Coordinates::kCropAndResize;
  return {x.shape[index], step.output.shape[index], scales.present() ? constant_at(scales, index) : ratio,
          crops ? constant_at(region, index) : 0, crops ? constant_at(region, x.rank + index) : 1};
}

/// The CPU's own taps, so that ties fall the same way.
void append_taps(const cpu::ResizeRule& rule, const cpu::ResizeAxis& axis, int64_t stride,
                 std::vector<uint32_t>& table) {
  constexpr uint32_t kOutside = 0x80000000;
  const int64_t width = cpu::tap_width(rule, axis);
  std::vector<int64_t> places(static_cast<size_t>(width * axis.y_extent));
  std::vector<double> weights(places.size(), 1);
  cpu::ResizeTaps taps{width, places.data(), weights.data()};
  cpu::find_taps(rule, axis, taps);
  for (size_t i = 0; i < places.size(); ++i) {
    const int64_t output = static_cast<int64_t>(i) / width;
    const bool is_inside = output >= taps.inside_begin && output < taps.inside_end;
    table.push_back(is_inside ? static_cast<uint32_t>(places[i] * stride) : kOutside);
    table.push_back(std::bit_cast<uint32_t>(static_cast<float>(weights[i])));
  }
}

}  // namespace

Dispatch plan_move(Move move, const View& output, std::span<const View> inputs) {
  Dispatch dispatch({Shader::kMove, {static_cast<uint32_t>(move)}}, output, inputs);
  dispatch.set_arguments(output.is_wide());
  dispatch.spread_over(dispatch.axes(output.rank));
  return dispatch;
}

Dispatch plan_sizes(const Step& step) {
  const View& y = step.output;
  std::vector<uint32_t> table;
  for (const int64_t size : step.sizes) {
    const auto bits = static_cast<uint64_t>(y.dtype == DType::kBool ? size != 0 : size);
    table.push_back(static_cast<uint32_t>(bits & ~uint64_t{0} >> (64 - 8 * size_of(y.dtype))));
    if (y.is_wide()) table.push_back(static_cast<uint32_t>(bits >> 32));
  }
  const View source{y, View::kTable};
  Dispatch dispatch = plan_move(Move::kCopy, y, {&source, 1});
  dispatch.table = std::move(table);
  return dispatch;
}

Dispatch plan_packing(const Step& step) {
  const View& x = step.inputs[0];
  const View& y = step.output;
  Dispatch dispatch({Shader::kMove, {static_cast<uint32_t>(Move::kPackPanels)}}, y, step.inputs);
  const int64_t column_stride = x.strides[x.rank - 1];
  const auto columns = [&](int64_t extent, int64_t y_stride, int64_t step_size) {
    Axis axis{extent, {y_stride, saturating_mul(step_size, column_stride)}};
    axis.strides[Dispatch::kCoordinates] = step_size;
    return axis;
  };
  std::vector<Axis> axes{dispatch.axis(0, y.shape[0]), columns(y.shape[1], y.strides[1], cpu::kPanelWidth),
                         columns(cpu::kPanelWidth, 1, 1)};
  for (int64_t axis = static_cast<int64_t>(x.rank) - 2, stride = cpu::kPanelWidth; axis > 0;
       stride *= x.shape[axis--])
    axes.push_back({x.shape[axis], {stride, x.strides[axis]}});
  dispatch.set_arguments(false, x.shape[x.rank - 1]);
  dispatch.spread_over(axes);
  return dispatch;
}

Dispatch plan_gather(const Step& step) {
  Dispatch dispatch({Shader::kGather}, step.output, step.inputs);
  const View& data = step.inputs[0];
  const size_t indices = step.inputs.size() - 1;
  for (size_t i = 0; i < indices; ++i) dispatch.set_entry(i, data.shape[i], data.strides[i]);
  std::vector<Axis> axes = dispatch.axes(step.output.rank);
  for (size_t i = 0; i < axes.size(); ++i) axes[i].strides[1] = data.strides[indices + i];
  dispatch.set_arguments(data.is_wide(), step.inputs[1].is_wide(), static_cast<int64_t>(indices));
  dispatch.spread_over(axes);
  return dispatch;
}

Dispatch plan_pad(const Step& step) {
  const View& x = step.inputs[0];
  const View& y = step.output;
  Dispatch dispatch({Shader::kPad}, y, step.inputs);
  std::vector<Axis> axes;
  for (size_t i = 0; i < y.rank; ++i) {
    dispatch.set_entry(i, y.shape[i], x.shape[i], x.strides[i], step.sizes[i]);
    axes.push_back({y.shape[i], {y.strides[i]}});
  }
  dispatch.set_arguments(y.is_wide(), step.as<fb::Pad>().kind(), step.inputs[1].present(),
                         static_cast<int64_t>(y.rank));
  dispatch.parameters.rank = dispatch.add_axes(axes);
  dispatch.set_threads(y.count());
  return dispatch;
}

bool plan_resize(const Step& step, Dispatches& dispatches, Status& status) {
  constexpr size_t kFirstTapTrack = 3;
  // More would not fit a binding, and the table is made on the host before anything is bound.
  constexpr int64_t kMostTaps = int64_t{1} << 28;
  const auto& attributes = step.as<fb::Resize>();
  const cpu::ResizeRule rule{ResizeKind{attributes.kind()},    Coordinates{attributes.coordinates()},
                             Rounding{attributes.rounding()},  attributes.exclude_outside(),
                             attributes.antialias(),
                             /*has_double_coordinates=*/false, attributes.cubic_coefficient()};
  Dispatch& dispatch =
      dispatches.emplace_back(Variant{Shader::kResize}, step.output, std::span(step.inputs).first(1));
  std::vector<Axis> axes = dispatch.axes(step.output.rank);
  size_t changed = 0;
  int64_t taps = 1;
  for (const uint8_t index : *attributes.axes()) {
    const cpu::ResizeAxis axis = resize_axis(step, index);
    if (!(axis.scale > 0) || !std::isfinite(axis.scale) || !std::isfinite(axis.region_start) ||
        !std::isfinite(axis.region_end))
      return status.fail(FERRULE_INVALID_ARGUMENT,
                         "a resize's scales must be positive and finite, and its region finite");
    if (cpu::leaves_unchanged(rule, axis)) continue;
    const int64_t width = cpu::tap_width(rule, axis);
    const int64_t axis_taps = saturating_mul(width, axis.y_extent);
    if (axis_taps > cpu::most_taps(rule, axis.x_extent, axis.y_extent))
      return status.fail(FERRULE_INVALID_ARGUMENT, "a resize's scale is far too small for its extents");
    if (axis_taps > kMostTaps - std::ssize(dispatch.table) / 2)
      return status.fail(FERRULE_UNSUPPORTED,
                         "a resize has too many taps for the 32-bit indices of a shader");
    dispatch.parameters.starts[kFirstTapTrack + changed] = dispatch.word(std::ssize(dispatch.table) / 2);
    append_taps(rule, axis, std::exchange(axes[index].strides[1], 0), dispatch.table);
    axes[index].strides[kFirstTapTrack + changed] = width;
    dispatch.set_entry(changed++, width);
    taps = saturating_mul(taps, width);
  }
  dispatch.operands[2] = View::of_words(View::kTable, std::ssize(dispatch.table));
  dispatch.set_arguments(static_cast<int64_t>(changed), taps, attributes.extrapolation());
  dispatch.spread_over(axes);
  return true;
}

}  // namespace ferrule::vulkan
