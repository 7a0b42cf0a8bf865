// Checks a NarrowConv step, and picks the way to run it.
#include <algorithm>
#include <cmath>
#include <new>
#include <optional>

#include "backends/cpu/run/narrow/narrow.h"

namespace ferrule::cpu {
namespace narrow {
namespace {

using Form = fb::NarrowForm;

/// Far past any real layer, and small enough that no size of a row can overflow.
constexpr int64_t kDeepest = int64_t{1} << 30;

bool is_code(DType dtype) { return dtype == DType::kUInt8 || dtype == DType::kInt8; }

/// From one position to the next, if they are evenly spaced.
std::optional<int64_t> position_stride(const Operand& operand) {
  std::optional<int64_t> stride;
  int64_t count = 1;
  for (size_t axis = std::min(operand.rank, kPositionAxes); axis-- > 0;) {
    if (operand.shape[axis] <= 1) continue;
    if (!stride) stride = operand.strides[axis];
    if (operand.strides[axis] != saturating_mul(*stride, count)) return std::nullopt;
    count = saturating_mul(count, operand.shape[axis]);
  }
  return stride.value_or(0);
}

bool is_pointwise(const ConvGeometry& geometry) {
  return std::ranges::all_of(geometry.axes, [](const ConvAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.padding == 0 && axis.inputs == axis.outputs;
  });
}

bool plan_patches(const StepSetup& step, NarrowPlan& plan) {
  const Operand& x = step.inputs[kInput];
  Patches& patches = plan.patches;
  if (!read_geometry(step, *step.as<fb::NarrowConv>().windows(), false, patches.geometry)) return false;
  patches.element_bytes = static_cast<int64_t>(size_of(x.dtype));
  patches.depth = patches.channels = x.shape[kChannelAxis] / plan.groups;
  for (const ConvAxis& axis : patches.geometry.axes) patches.depth = saturating_mul(patches.depth, axis.size);
  const std::optional<int64_t> stride = position_stride(x);
  patches.lie_in_place = stride && is_pointwise(patches.geometry);
  patches.stride = stride.value_or(0);
  for (size_t axis = 0; axis < x.rank; ++axis)
    patches.last_element += std::max<int64_t>(x.strides[axis] * (x.shape[axis] - 1), 0);
  return patches.depth >= 1 && patches.depth <= kDeepest;
}

/// The scale and the zero point of x.
bool plan_scaling(const StepSetup& step, NarrowPlan& plan) {
  const auto stride_of = [&](NarrowOperand index, DType dtype, int64_t& stride) {
    const Operand& operand = step.inputs[index];
    if (!operand.present()) return true;
    if (operand.dtype != dtype || !is_code(plan.x_dtype)) return false;
    if (operand.count() == 1) return true;
    const std::optional<int64_t> found = position_stride(operand);
    stride = found.value_or(0);
    return found && is_pointwise(plan.patches.geometry) &&
           step.as<fb::NarrowConv>().form() == Form::Integers &&
           operand.has_shape(step.outputs[0].extents().first(kPositionAxes));
  };
  return stride_of(kInputScales, DType::kFloat32, plan.x_scale_stride) &&
         stride_of(kInputZeros, plan.x_dtype, plan.x_zero_stride);
}

bool plan_panels(const StepSetup& step, NarrowPlan& plan) {
  const auto& conv = step.as<fb::NarrowConv>();
  const Operand& scales = step.inputs[kBlockScales];
  const Operand& zeros = step.inputs[kBlockZeros];
  const bool has_blocks =
      conv.form() == Form::Expanded || (conv.form() == Form::Integers && conv.block() > 0);
  if (scales.present() != has_blocks || conv.block() < 0 || conv.block() % 8 != 0) return false;
  if ((conv.has_nibbles() || zeros.present()) && !has_blocks) return false;
  if (zeros.present() && conv.form() == Form::Integers && !conv.has_nibbles()) return false;
  if (conv.form() == Form::Depthwise) return plan.patches.depth <= kMostDepthwiseTaps;

  const int64_t step_rows = conv.form() == Form::BFloat16 ? 2 : conv.has_nibbles() ? 8 : 4;
  Panels& panels = plan.panels;
  panels.has_nibbles = conv.has_nibbles();
  panels.steps = ceil_div(plan.patches.depth, step_rows);
  panels.block_steps = conv.block() > 0 ? conv.block() / step_rows : panels.steps;
  panels.blocks = has_blocks ? ceil_div(panels.steps, panels.block_steps) : 0;
  const auto is_panels_of = [&](const Operand& operand, DType dtype, int64_t rows) {
    return is_panels(operand, plan.groups, rows, plan.group_outputs, dtype);
  };
  return is_panels_of(step.inputs[kWeights], DType::kUInt32, panels.steps) &&
         (!has_blocks || is_panels_of(scales, DType::kFloat32, panels.blocks)) &&
         (!zeros.present() || is_panels_of(zeros, DType::kInt8, panels.blocks));
}

/// The vectors that take sums to products.
bool plan_sums(const StepSetup& step, NarrowPlan& plan) {
  const Form form = step.as<fb::NarrowConv>().form();
  const bool is_whole = form == Form::Integers && plan.panels.blocks == 0;
  plan.finish.kind = is_whole                  ? Sums::kIntegers
                     : form == Form::Depthwise ? Sums::kIntegersAsFloats
                                               : Sums::kFloats;
  const auto fits = [&](NarrowOperand index, DType dtype, bool is_allowed) {
    const Operand& vector = step.inputs[index];
    return !vector.present() || (is_allowed && vector.dtype == dtype && vector.is_unit(0) &&
                                 vector.has_shape({step.outputs[0].shape[kChannelAxis]}));
  };
  const bool takes_codes = form == Form::Integers || form == Form::Depthwise;
  const bool fits_x =
      plan.x_dtype == DType::kFloat32 ? form != Form::Depthwise : takes_codes && is_code(plan.x_dtype);
  return fits_x && step.inputs[kTotals].present() == (form == Form::Integers) &&
         fits(kTotals, is_whole ? DType::kInt32 : DType::kFloat32, true) &&
         fits(kZeros, DType::kInt32, is_whole) &&
         fits(kOffsets, DType::kInt32, plan.finish.kind != Sums::kFloats) &&
         fits(kScales, DType::kFloat32, takes_codes);
}

bool plan_output(const StepSetup& step, NarrowPlan& plan) {
  const auto& conv = step.as<fb::NarrowConv>();
  Finish& finish = plan.finish;
  Sink& sink = finish.sink;
  if (!prepare_epilogue(step, *conv.epilogue(), sink.activation)) return false;
  const std::optional<int64_t> y = position_stride(step.outputs[0]);
  const std::optional<int64_t> before = position_stride(step.inputs[kBefore]);
  const std::optional<int64_t> after = position_stride(step.inputs[kAfter]);
  if (!y || !before || !after) return false;
  sink.y_stride = *y;
  sink.before_stride = *before;
  sink.after_stride = *after;
  finish.dtype = step.outputs[0].dtype;
  finish.y_zero = conv.y_zero();
  finish.common = {1, 0};
  if (finish.y_zero < INT8_MIN || finish.y_zero > UINT8_MAX) return false;
  if (finish.dtype == DType::kFloat32) return true;
  if (step.inputs[kBefore].present() || step.inputs[kAfter].present() || conv.form() == Form::Expanded)
    return false;
  if (finish.dtype == DType::kInt32)
    return finish.kind != Sums::kFloats && sink.activation.kind == Activation::kNone;
  const auto least = static_cast<float>((finish.dtype == DType::kInt8 ? INT8_MIN : 0) - finish.y_zero);
  const auto saturated = [&](float bound) { return std::clamp(bound, least, least + UINT8_MAX); };
  const bool clamps = sink.activation.kind == Activation::kClamp;
  finish.low =
      sink.activation.kind == Activation::kNone ? least : saturated(clamps ? sink.activation.alpha : 0);
  finish.high = clamps ? saturated(sink.activation.beta) : least + UINT8_MAX;
  return is_code(finish.dtype) && sink.activation.kind <= Activation::kClamp;
}

bool has_form(const StepSetup& step) {
  const auto& conv = step.as<fb::NarrowConv>();
  return step.inputs[kInput].rank == kImageRank && step.outputs[0].rank == kImageRank && conv.groups() >= 1 &&
         conv.windows()->size() == kWindowAxes && conv.form() <= Form::MAX;
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const auto& conv = step.as<fb::NarrowConv>();
  const Operand& x = step.inputs[kInput];
  const Operand& y = step.outputs[0];
  if (!has_form(step) || !x.is_unit(kChannelAxis) || !y.is_unit(kChannelAxis) || x.shape[0] != y.shape[0] ||
      x.shape[kChannelAxis] % conv.groups() != 0 || y.shape[kChannelAxis] % conv.groups() != 0) {
    return malformed(status,
                     "NarrowConv takes and gives a batch with five axes, and whole groups of channels last");
  }
  auto& plan = *new (memory) NarrowPlan{};
  plan.x_dtype = x.dtype;
  plan.groups = conv.groups();
  plan.group_outputs = y.shape[kChannelAxis] / plan.groups;
  plan.rows = y.count() / y.shape[kChannelAxis];
  plan.finisher = finisher_for(step.isa);
  plan.conversions = &conversions_for(step.isa);
  if (!plan_patches(step, plan)) return malformed(status, "a window of NarrowConv is empty or out of range");
  if (!plan_panels(step, plan) || !plan_sums(step, plan) || !plan_scaling(step, plan))
    return malformed(status, "the weights and scales of NarrowConv do not fit its other operands");
  if (!plan_output(step, plan))
    return malformed(status, "the epilogue of NarrowConv does not fit its result");
  if (conv.form() == Form::Expanded) return prepare_expanded(step, plan);
  if (conv.form() != Form::Depthwise) return prepare_strips(step, plan);
  if (plan.patches.channels != 1 || plan.group_outputs != 1)
    return malformed(status, "a depthwise NarrowConv has one channel in each group");
  return prepare_code_depthwise(step, plan, status);
}

int64_t scratch(const StepSetup& step) {
  if (!has_form(step)) return 0;
  const auto& conv = step.as<fb::NarrowConv>();
  Extents extents{1, step.inputs[kInput].shape[kChannelAxis] / conv.groups()};
  for (size_t axis = 0; axis < kPositionAxes; ++axis)
    extents.rows = saturating_mul(extents.rows, step.outputs[0].shape[axis]);
  for (const fb::Window* window : *conv.windows())
    extents.depth = saturating_mul(extents.depth, window->size());
  extents.depth = std::clamp<int64_t>(extents.depth, 0, kDeepest);
  const int64_t bytes = conv.form() == Form::Depthwise  ? code_depthwise_scratch_bytes(step)
                        : conv.form() == Form::Expanded ? expanded_scratch_bytes(step, extents)
                                                        : strips_scratch_bytes(step, extents);
  return saturating_mul(bytes, static_cast<int64_t>(step.threads));
}

}  // namespace

Finish NarrowPlan::bound_finish(const StepCall& call) const {
  Finish bound = finish;
  bound.sink.bind(call);
  bound.y = call.data[kOutput];
  bound.sink.y = finish.dtype == DType::kFloat32 ? call.operand<float>(kOutput) : nullptr;
  bound.totals = call.data[kTotals];
  bound.zeros = call.operand<const int32_t>(kZeros);
  bound.offsets = call.operand<const int32_t>(kOffsets);
  bound.scales = call.operand<const float>(kScales);
  return bound;
}

Panels NarrowPlan::bound_panels(const StepCall& call, int64_t group) const {
  Panels bound = panels;
  bound.data = call.operand<const int32_t>(kWeights);
  bound.scales = call.operand<const float>(kBlockScales);
  bound.zeros = call.operand<const int8_t>(kBlockZeros);
  return bound.from_column(group * round_up(group_outputs, kPanelWidth));
}

RowScaling NarrowPlan::given_scaling(const StepCall& call, int64_t row) const {
  RowScaling scaling{1, 0};
  if (const float* scales = call.operand<const float>(kInputScales))
    scaling.scale = scales[row * x_scale_stride];
  if (const uint8_t* zeros = call.operand<const uint8_t>(kInputZeros)) {
    const uint8_t zero = zeros[row * x_zero_stride];
    scaling.zero = x_dtype == DType::kInt8 && zero > INT8_MAX ? zero - 256 : zero;
  }
  return scaling;
}

void NarrowPlan::cut_into_tasks(size_t threads, int64_t cycles) {
  // Each task reads all of the side that is not shared out. Rows are also made ready by each that reads them,
  // so tasks that share out the columns are few.
  splits_columns = group_outputs > rows;
  const int64_t pieces = splits_columns
                             ? std::min(ceil_div(group_outputs, kColumnUnit), static_cast<int64_t>(threads))
                             : ceil_div(rows, kStripRows);
  tasks = task_count(threads, pieces, cycles);
}

}  // namespace narrow

extern constexpr Kernel kNarrowConvKernel{sizeof(narrow::NarrowPlan), narrow::kOutput, 1, narrow::prepare,
                                          narrow::scratch};

}  // namespace ferrule::cpu
