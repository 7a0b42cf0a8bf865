#include "backends/cpu/run/elementwise/row_kernel.h"

#include <new>

namespace ferrule::cpu {
namespace {

bool run_block(const void* memory, void* const* operands, std::byte* /*workspace*/, int64_t rows,
               int64_t columns) {
  const auto& plan = *static_cast<const RowPlan*>(memory);
  for (int64_t row = 0; row < rows; ++row) {
    void* starts[RowPlan::kMaxOperands];
    for (size_t i = 0; i < plan.operand_count; ++i)
      starts[i] = static_cast<std::byte*>(operands[i]) + row * plan.row_bytes[i];
    if (!plan.function(starts, columns, plan.parameters)) return false;
  }
  return true;
}

bool execute(const void* plan, const StepCall& call) {
  const Tiling& tiling = static_cast<const RowPlan*>(plan)->tiling;
  const bool ok = tiling.is_direct()
                      ? run_block(plan, call.data, nullptr, tiling.direct_rows(), tiling.direct_columns())
                      : tiling.run(call, run_block, plan);
  return ok || call.status->fail(FERRULE_INVALID_ARGUMENT, "an integer is divided by zero");
}

}  // namespace

Execute prepare_rows(const StepSetup& step, RowFunction function, void* memory, Status& status,
                     const fb::Activation& parameters) {
  if (function == nullptr) return malformed(status, "an elementwise function on types that it does not take");
  if (!Tiling::accepts(step)) return malformed(status, "the operands of an elementwise step differ in shape");
  RowPlan& plan = *new (memory) RowPlan;
  plan.function = function;
  plan.parameters = parameters;
  plan.operand_count = step.inputs.size() + 1;
  constexpr int64_t kCyclesFor16 = 16;
  plan.tiling.choose_axes(step);
  plan.tiling.choose_blocks(step.threads, 0, 0, kCyclesFor16);
  for (size_t i = 0; i < plan.operand_count; ++i) {
    const Operand& operand = i < step.inputs.size() ? step.inputs[i] : step.outputs[0];
    plan.row_bytes[i] = plan.tiling.row_stride(i) * static_cast<int64_t>(size_of(operand.dtype));
  }
  return execute;
}

}  // namespace ferrule::cpu
