// A depthwise convolution of 8-bit integers. Its sums are exact in float32, so it shares the float kernels:
// those for the usual windows convert in registers, and the other gets bands of floats.
#include <algorithm>
#include <cstring>

#include "backends/cpu/run/narrow/narrow.h"

namespace ferrule::cpu::narrow {
namespace {

/// The floats of a band of x, and of its sums.
struct Bands {
  int64_t inputs, sums;

  Bands(const StepSetup& step, int64_t rows) {
    const auto floats_of = [](const Operand& images, int64_t count) {
      const int64_t row = saturating_mul(images.shape[kRowAxis + 1], images.shape[kChannelAxis]);
      return round_up(std::min(saturating_mul(std::min(count, images.shape[kRowAxis]), row), kMaxElements),
                      kPanelWidth);
    };
    inputs = floats_of(step.inputs[kInput], rows_read(*step.as<fb::NarrowConv>().windows()->Get(1), rows));
    sums = floats_of(step.outputs[0], rows);
  }

  int64_t bytes() const { return (inputs + sums) * int64_t{sizeof(float)}; }
};

int64_t band_budget(const Core& core) { return core.l2_bytes / 4; }

void centre_rows(const NarrowPlan& plan, const StepCall& call, const uint8_t* image, Range rows, float* to) {
  const ConvAxis& down = plan.patches.geometry.axes[kRowAxis];
  const ConvAxis& across = plan.patches.geometry.axes[kRowAxis + 1];
  const int32_t zero = plan.given_scaling(call, 0).zero;
  const int64_t joined = across.strides.x == plan.groups ? across.inputs : 1;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t w = 0; w < across.inputs; w += joined, to += joined * plan.groups) {
      plan.conversions->centre(image + row * down.strides.x + w * across.strides.x, joined * plan.groups,
                               plan.x_dtype == DType::kInt8, zero, to);
    }
  }
}

void convolve_rows(const NarrowPlan& plan, const StepCall& call, std::byte* scratch, int64_t batch,
                   int64_t depth, Range rows) {
  const auto& [batches, depths, down, across] = plan.patches.geometry.axes;
  const uint8_t* image =
      call.operand<const uint8_t>(kInput) + batch * batches.strides.x + depth * depths.strides.x;
  auto* sums = reinterpret_cast<float*>(scratch);
  float* inputs = sums + round_up(plan.block_rows * across.outputs * plan.groups, kPanelWidth);
  for (int64_t row = rows.begin; row < rows.end; row += plan.block_rows) {
    const Range band{row, std::min(row + plan.block_rows, rows.end)};
    const Range held = plan.depthwise.inputs_of(band);
    centre_rows(plan, call, image, held, inputs);
    void* operands[] = {inputs, call.data[kWeights], nullptr, nullptr, nullptr, nullptr, sums};
    plan.depthwise.run(operands, held, band);

    Finish finish = plan.bound_finish(call);
    finish.skip(((batch * depths.outputs + depth) * down.outputs + row) * across.outputs, 0);
    finish.common = {plan.given_scaling(call, 0).scale, 0};
    finish.columns = finish.sums_stride = plan.groups;
    // Its loops run down the rows, so it gets only as many as L1 holds.
    const int64_t height = std::max<int64_t>(kStripSums / (kTileRows * plan.groups), 1) * kTileRows;
    const int64_t count = (band.end - band.begin) * across.outputs;
    for (int64_t done = 0; done < count; done += height) {
      if (done > 0) finish.skip(height, 0);
      finish.sums = sums + done * plan.groups;
      finish.rows = std::min(height, count - done);
      plan.finisher(finish);
    }
  }
}

bool convolve_codes(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const NarrowPlan*>(opaque);
  const auto& [batches, depths, down, across] = plan.patches.geometry.axes;
  const int64_t height = down.outputs;
  const int64_t planes = depths.outputs;
  const int64_t lines = plan.rows / across.outputs;
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t thread) {
    std::byte* scratch = call.scratch + static_cast<int64_t>(thread) * plan.thread_bytes;
    for_each_image(task_share(task, plan.tasks, lines, 1), planes, height,
                   [&](int64_t batch, int64_t depth, Range rows) {
                     convolve_rows(plan, call, scratch, batch, depth, rows);
                   });
  });
  return true;
}

bool slide_over_codes(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const NarrowPlan*>(opaque);
  const Finish finish = plan.bound_finish(call);
  const RowScaling x = plan.given_scaling(call, 0);
  const DepthwiseWork work{plan.patches.geometry,
                           plan.groups,
                           call.data[kInput],
                           call.operand<const float>(kWeights),
                           finish.sink,
                           {plan.x_dtype == DType::kInt8, x.zero, x.scale, finish.offsets, finish.scales,
                            finish.low, finish.high, finish.y_zero, static_cast<uint8_t*>(finish.y)}};
  const ConvAxis* axes = plan.patches.geometry.axes;
  const size_t axis = axes[0].outputs >= plan.tasks ? 0 : kRowAxis;
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t /*thread*/) {
    DepthwiseWork own = work;
    plan.fast.run(own, {axis, task_share(task, plan.tasks, axes[axis].outputs, 1)});
  });
  return true;
}

}  // namespace

Execute prepare_code_depthwise(const StepSetup& step, NarrowPlan& plan, Status& status) {
  const Operand& x = step.inputs[kInput];
  const Operand& y = step.outputs[0];
  if (x.shape[1] != y.shape[1]) return malformed(status, "a depthwise NarrowConv has two axes");
  const Operand inputs[kProductInputs] = {dense_image(x.shape[kRowAxis], x.shape[kRowAxis + 1], plan.groups),
                                          step.inputs[kWeights]};
  const Operand sums = dense_image(y.shape[kRowAxis], y.shape[kRowAxis + 1], plan.groups);
  const ConvForm form{step.as<fb::NarrowConv>().windows(), plan.groups, false, fb::ConvWeights::Depthwise};
  if (!plan.depthwise.prepare({nullptr, inputs, {&sums, 1}, step.sizes, step.isa, 1, step.core}, form,
                              status))
    return nullptr;
  plan.block_rows = 1;
  while (plan.block_rows < y.shape[kRowAxis] &&
         Bands(step, plan.block_rows + 1).bytes() <= band_budget(step.core))
    ++plan.block_rows;
  plan.thread_bytes = Bands(step, plan.block_rows).bytes();
  constexpr int64_t kFewestTaskRows = 3;
  plan.tasks =
      task_count(step.threads, ceil_div(plan.rows / y.shape[kRowAxis + 1], kFewestTaskRows), y.count());
  set_panel_strides(plan.patches.geometry, 1);
  if (size_of(y.dtype) == 1)
    plan.fast = FastDepthwise::find(step.isa, plan.patches.geometry, plan.groups, DepthwiseOutput::kCodes);
  return plan.fast.sliding != nullptr ? slide_over_codes : convolve_codes;
}

int64_t code_depthwise_scratch_bytes(const StepSetup& step) {
  const fb::Window& window = *step.as<fb::NarrowConv>().windows()->Get(1);
  if (std::min({window.size(), window.stride(), window.dilation()}) < 1) return 0;
  return std::min(Bands(step, kMaxElements).bytes(),
                  std::max(band_budget(step.core), Bands(step, 1).bytes()));
}

}  // namespace ferrule::cpu::narrow
