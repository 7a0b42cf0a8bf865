#include "backends/cpu/run/products/conv.h"

#include <algorithm>
#include <new>

namespace ferrule::cpu {
namespace {

constexpr int64_t kMostWaitingPositions = 1024;
constexpr int64_t kFewestColdWeights = 16384;

bool is_channels_last(const Operand& operand) {
  return operand.rank == kImageRank && operand.is_unit(kChannelAxis);
}

/// Whether the window's rule can be worked out in 64 bits, with room to spare, wherever it is applied.
bool is_in_range(const ConvAxis& axis, bool transposed) {
  constexpr int64_t kFarthest = int64_t{1} << 60;
  if (axis.size < 1 || axis.stride < 1 || axis.dilation < 1) return false;
  const int64_t travel = saturating_mul(transposed ? axis.inputs : axis.outputs, axis.stride);
  return travel < kFarthest && axis.size * axis.dilation < kFarthest && axis.padding < kFarthest &&
         axis.padding > -kFarthest;
}

/// Each region reads its own taps' weights, and with very few positions that reading is most of the work.
bool is_better_tap_by_tap(const ConvPlan& plan, const Operand& y) {
  constexpr int64_t kFewestTapWeights = 4096;
  if (y.count() / y.shape[kChannelAxis] > 2 * kTileRows ||
      saturating_mul(plan.group_inputs, plan.group_outputs) < kFewestTapWeights) {
    return false;
  }
  int64_t taps_read = 0;
  for_each_region(plan.geometry, {0, {0, y.shape[0]}}, [&](const Region& region) {
    taps_read += region.taps[0].count * region.taps[1].count * region.taps[2].count;
  });
  return 2 * taps_read > 3 * plan.taps;
}

DepthwiseOutput depthwise_output(const StepSetup& step, Activation::Kind kind) {
  if (step.inputs[kBefore].present() || (step.inputs[kAfter].present() && kind != Activation::kCalled))
    return DepthwiseOutput::kAnyEpilogue;
  if (kind == Activation::kNone || kind == Activation::kCalled) return DepthwiseOutput::kPlain;
  return kind <= Activation::kClamp ? DepthwiseOutput::kBounded : DepthwiseOutput::kAnyEpilogue;
}

/// Checks the weights, and picks the function that goes with their kind.
Execute prepare_weights(const StepSetup& step, fb::ConvWeights kind, ConvPlan& plan) {
  const Operand& weights = step.inputs[kWeights];
  const DType dtype = step.outputs[0].dtype;
  ConvAxis* axes = plan.geometry.axes;
  if (weights.dtype != dtype) return nullptr;
  switch (kind) {
    case fb::ConvWeights::Panels: {
      const int64_t depth = saturating_mul(plan.taps, plan.group_inputs);
      if (!is_panels(weights, plan.groups, depth, plan.group_outputs)) return nullptr;
      set_panel_strides(plan.geometry, plan.group_inputs);
      plan.goes_tap_by_tap = is_better_tap_by_tap(plan, step.outputs[0]);
      plan.looks_ahead =
          step.outputs[0].count() / step.outputs[0].shape[kChannelAxis] <= kMostWaitingPositions &&
          step.inputs[kWeights].count() >= kFewestColdWeights;
      plan.block_floats = block_floats(step.core);
      plan.block_columns =
          plan.multiplier->block_columns(plan.goes_tap_by_tap ? plan.group_inputs : depth, step.core);
      return convolve_with_panels;
    }
    case fb::ConvWeights::Depthwise:
      if (plan.group_inputs != 1 || plan.group_outputs != 1 ||
          !is_panels(weights, 1, plan.taps, plan.groups)) {
        return nullptr;
      }
      set_panel_strides(plan.geometry, 1);
      plan.fast = FastDepthwise::find(step.isa, plan.geometry, plan.groups,
                                      depthwise_output(step, plan.activation.kind));
      return depthwise_convolution(step.isa);
    case fb::ConvWeights::Plain: {
      const auto epilogue = step.inputs.subspan(kBias);
      if (plan.activation.kind != Activation::kNone ||
          std::any_of(epilogue.begin(), epilogue.end(), [](const Operand& o) { return o.present(); }) ||
          !weights.has_shape({plan.groups * plan.group_outputs, plan.group_inputs, axes[1].size, axes[2].size,
                              axes[3].size})) {
        return nullptr;
      }
      plan.weight_output_stride = weights.strides[0];
      plan.weight_input_stride = weights.strides[1];
      for (size_t i = 1; i < kPositionAxes; ++i) axes[i].weight_stride = weights.strides[i + 1];
      return plain_convolution(dtype);
    }
  }
  return nullptr;
}

void cut_into_tasks(const StepSetup& step, fb::ConvWeights kind, ConvPlan& plan) {
  const ConvAxis* axes = plan.geometry.axes;
  const int64_t positions = step.outputs[0].count() / (plan.groups * plan.group_outputs);
  const int64_t depth = std::min(saturating_mul(plan.taps, plan.group_inputs), kMaxElements);
  const int64_t cycles =
      kind == fb::ConvWeights::Depthwise
          ? plan.multiplier->cycles(positions, depth, plan.groups)
          : saturating_mul(plan.groups, plan.multiplier->cycles(positions, depth, plan.group_outputs));
  plan.bands = plan.channel_shares = 1;

  // Every task reads all of the side that is not shared out, so that should be the smaller one.
  if (kind == fb::ConvWeights::Panels && saturating_mul(plan.group_outputs, plan.taps) > 2 * positions) {
    const int64_t pieces = plan.groups * ceil_div(plan.group_outputs, plan.multiplier->tile_columns);
    plan.channel_shares = task_count(step.threads, pieces, cycles);
  }
  if (plan.channel_shares == 1) {
    const int64_t wanted = task_count(step.threads, positions, cycles);
    for (size_t i = 1; i < kPositionAxes && axes[plan.band_axis].outputs < wanted; ++i) {
      if (axes[i].outputs > axes[plan.band_axis].outputs) plan.band_axis = i;
    }
    plan.bands = task_count(step.threads, axes[plan.band_axis].outputs, cycles);
  }
  plan.is_threaded = plan.bands * plan.channel_shares > 1;
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  auto& plan = *new (memory) ConvPlan;
  const Execute direct = prepare_direct_conv(step, ConvForm::of(step.as<fb::Conv>()), plan, status);
  // Weights are derived from the bounds that a file claims, and the real extents may get no room for tiles.
  const bool may_transform = direct != nullptr && !platform::kIsBareMetal && winograd_scratch_bytes(step) > 0;
  const Execute transformed = may_transform ? prepare_winograd(step, plan) : nullptr;
  return transformed != nullptr ? transformed : direct;
}

}  // namespace

void set_panel_strides(ConvGeometry& geometry, int64_t rows) {
  int64_t stride = rows * kPanelWidth;
  for (size_t i = kPositionAxes; i-- > 0; stride *= geometry.axes[i].size)
    geometry.axes[i].weight_stride = stride;
}

bool read_geometry(const StepSetup& step, const Windows& windows, bool transposed, ConvGeometry& geometry) {
  const Operand& x = step.inputs[kInput];
  const Operand& y = step.outputs[0];
  if (windows.size() != kWindowAxes || step.sizes.size() != kWindowAxes) return false;
  geometry.transposed = transposed;
  for (size_t i = 0; i < kPositionAxes; ++i) {
    const fb::Window window =
        i == 0 ? fb::Window(1, 1, 1) : *windows.Get(static_cast<flatbuffers::uoffset_t>(i - 1));
    // An input with no channels has nothing for a tap to read.
    const int64_t inputs = x.shape[kChannelAxis] == 0 ? 0 : x.shape[i];
    geometry.axes[i] = {
        inputs,
        y.shape[i],
        window.size(),
        window.stride(),
        window.dilation(),
        i == 0 ? 0 : step.sizes[i - 1],
        {x.strides[i], y.strides[i], step.inputs[kBefore].strides[i], step.inputs[kAfter].strides[i]}};
    if (!is_in_range(geometry.axes[i], geometry.transposed)) return false;
  }
  return true;
}

Execute prepare_direct_conv(const StepSetup& step, const ConvForm& form, ConvPlan& plan, Status& status) {
  const Operand& x = step.inputs[kInput];
  const Operand& y = step.outputs[0];
  if (!is_channels_last(x) || !is_channels_last(y) || x.dtype != y.dtype || x.shape[0] != y.shape[0]) {
    return malformed(status, "Conv takes and gives a batch of one type with five axes, channels last");
  }
  plan = {step.isa};
  plan.groups = form.groups;
  if (plan.groups < 1 || x.shape[kChannelAxis] % plan.groups != 0 ||
      y.shape[kChannelAxis] % plan.groups != 0) {
    return malformed(status, "the groups of Conv do not divide its channels");
  }
  if (form.epilogue != nullptr && !prepare_epilogue(step, *form.epilogue, plan.activation)) {
    return malformed(status, "the epilogue of Conv does not fit its result");
  }
  if (!read_geometry(step, *form.windows, form.transposed, plan.geometry))
    return malformed(status, "a window of Conv is missing or out of range");
  plan.group_inputs = x.shape[kChannelAxis] / plan.groups;
  plan.group_outputs = y.shape[kChannelAxis] / plan.groups;
  plan.taps = 1;
  for (const ConvAxis& axis : plan.geometry.axes) plan.taps = saturating_mul(plan.taps, axis.size);
  plan.multiplier = &multiplier_for(step.isa);
  const Execute execute = prepare_weights(step, form.weights, plan);
  if (execute == nullptr) return malformed(status, "the weights of Conv do not fit its other operands");
  cut_into_tasks(step, form.weights, plan);
  return execute;
}

// A microcontroller has no memory to spare for derived weights.
extern constexpr Kernel kConvKernel{sizeof(ConvPlan),
                                    kProductInputs,
                                    1,
                                    prepare,
                                    platform::kIsBareMetal ? nullptr : winograd_scratch_bytes,
                                    platform::kIsBareMetal ? nullptr : winograd_derivation};

}  // namespace ferrule::cpu
