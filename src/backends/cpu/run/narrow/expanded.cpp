// Float32 rows times integer weights, which are expanded a block at a time and never exist whole as floats.
#include <algorithm>

#include "backends/cpu/run/narrow/narrow.h"

namespace ferrule::cpu::narrow {
namespace {

constexpr int64_t kBlockColumns = NarrowPlan::kColumnUnit;
constexpr int64_t kDeepestPass = 512;
/// With few rows the expansion is most of the work, so its result stays in L1.
constexpr int64_t kShallowPass = 64;
constexpr int64_t kPanelBytes = kDeepestPass * kBlockColumns * sizeof(float);
constexpr int64_t kGatheredRows = 16 * kStripRows;

int64_t patch_floats(int64_t depth) { return round_up(depth + Patches::kSlack, kPanelWidth); }

void multiply_block(const NarrowPlan& plan, const StepCall& call, std::byte* scratch, int64_t group,
                    Range rows, Range columns) {
  const Patches& patches = plan.patches;
  auto* expanded = reinterpret_cast<float*>(scratch);
  Product product{.a = reinterpret_cast<const float*>(scratch + kPanelBytes),
                  .a_stride = patch_floats(patches.depth),
                  .rows = rows.end - rows.begin,
                  .panels = expanded};
  if (patches.lie_in_place) {
    product.a = reinterpret_cast<const float*>(patches.in_place(call.data[kInput], group, rows.begin));
    product.a_stride = patches.stride;
  } else {
    patches.gather(call.data[kInput], group, rows, 0, scratch + kPanelBytes,
                   product.a_stride * int64_t{sizeof(float)});
  }
  const Panels panels = plan.bound_panels(call, group);
  const int64_t pass = product.rows <= kTileRows ? kShallowPass : kDeepestPass;
  for (int64_t column = columns.begin; column < columns.end; column += kBlockColumns) {
    Finish finish = plan.bound_finish(call);
    finish.skip(rows.begin, group * plan.group_outputs + column);
    product.columns = std::min(kBlockColumns, columns.end - column);
    for (int64_t done = 0; done < patches.depth; done += pass) {
      const Run run{done, 0, std::min(pass, patches.depth - done)};
      plan.expand(panels.from_column(column), product.columns, done, run.depth, expanded);
      product.runs = {&run, 1};
      product.depth = run.depth;
      product.panel_stride = round_up(run.depth, 8) * kPanelWidth;
      product.sink = finish.sink;
      product.sink.restrict_to_pass(done == 0, done + pass >= patches.depth);
      plan.multiplier->multiply(product);
    }
  }
}

bool multiply_expanded(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const NarrowPlan*>(opaque);
  plan.for_each_block(call, [&](std::byte* scratch, int64_t group, Range rows, Range columns) {
    multiply_block(plan, call, scratch, group, rows, columns);
  });
  return true;
}

}  // namespace

Execute prepare_expanded(const StepSetup& step, NarrowPlan& plan) {
  plan.multiplier = &multiplier_for(step.isa);
  plan.expand = panel_expander(step.isa);
  plan.block_rows = kGatheredRows;
  plan.thread_bytes = expanded_scratch_bytes(step, {plan.rows, plan.patches.depth});
  plan.cut_into_tasks(
      step.threads, saturating_mul(plan.multiplier->cycles(plan.rows, plan.patches.depth, plan.group_outputs),
                                   plan.groups));
  return multiply_expanded;
}

int64_t expanded_scratch_bytes(const StepSetup& /*step*/, Extents extents) {
  return kPanelBytes +
         std::min(extents.rows, kGatheredRows) * patch_floats(extents.depth) * int64_t{sizeof(float)};
}

}  // namespace ferrule::cpu::narrow
