// Running sums and products. They round after each element, in order, as NumPy and ONNX Runtime do: a
// vocoder's phase is such a sum, and would otherwise drift from theirs.
#include <algorithm>
#include <new>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/loop_nest.h"
#include "backends/cpu/run/reductions/combine.h"

namespace ferrule::cpu {
namespace {

/// How many rows advance together: many where they share cache lines, and else enough to hide a latency.
constexpr int64_t kInterleavedRows = 64;
constexpr int64_t kSeparateRows = 4;

struct Plan {
  void (*run)(const Plan& plan, const StepCall& call, int64_t x_offset, int64_t y_offset, int64_t rows);
  bool exclusive;
  LoopNest<2>::Loop along;
  int64_t group;
  int64_t tasks;
  LoopNest<2> rows;
};

template <ReduceKind kKind, class T>
void accumulate_rows(const Plan& plan, const StepCall& call, int64_t x_offset, int64_t y_offset,
                     int64_t rows) {
  const T* x = call.operand<const T>(0) + x_offset;
  T* y = call.operand<T>(1) + y_offset;
  const auto [x_along, y_along] = plan.along.strides;
  const auto [x_across, y_across] = plan.rows.inner().strides;
  const int64_t extent = plan.along.extent;
  const auto advance = [exclusive = plan.exclusive](T& total, T element) {
    const T before = std::exchange(total, combine<kKind>(total, element));
    return exclusive ? before : total;
  };
  if (rows == 1) {
    T total = identity_of<kKind, T>();
    for (int64_t i = 0; i < extent; ++i) y[i * y_along] = advance(total, x[i * x_along]);
    return;
  }
  T totals[kInterleavedRows];
  std::fill_n(totals, rows, identity_of<kKind, T>());
  for (int64_t i = 0; i < extent; ++i) {
    for (int64_t row = 0; row < rows; ++row)
      y[i * y_along + row * y_across] = advance(totals[row], x[i * x_along + row * x_across]);
  }
}

bool execute(const void* prepared, const StepCall& call) {
  const Plan& plan = *static_cast<const Plan*>(prepared);
  const LoopNest<2>::Loop& inner = plan.rows.inner();
  const size_t outer = plan.rows.rank - 1;
  const int64_t groups = ceil_div(inner.extent, plan.group);
  const int64_t pieces = plan.rows.count(outer) * groups;
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t /*thread*/) {
    int64_t piece = task_begin(task, plan.tasks, pieces);
    const int64_t end = task_begin(task + 1, plan.tasks, pieces);
    plan.rows.for_each(outer, piece / groups, ceil_div(end, groups), [&](const int64_t* at) {
      for (int64_t row = piece % groups * plan.group; row < inner.extent && piece < end;
           row += plan.group, ++piece) {
        plan.run(plan, call, at[0] + row * inner.strides[0], at[1] + row * inner.strides[1],
                 std::min(plan.group, inner.extent - row));
      }
    });
  });
  return true;
}

template <class T>
auto pick_run(bool is_sum) {
  return is_sum ? accumulate_rows<ReduceKind::kSum, T> : accumulate_rows<ReduceKind::kProd, T>;
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  const auto& attributes = step.as<fb::Accumulate>();
  const auto kind = static_cast<ReduceKind>(attributes.kind());
  if (kind != ReduceKind::kSum && kind != ReduceKind::kProd)
    return malformed(status, "Accumulate makes sums or products");
  if (!is_number(x.dtype) || y.dtype != x.dtype || x.rank == 0 || !y.has_shape(x.extents()))
    return malformed(status, "Accumulate takes rows of numbers, and gives their like");

  const size_t last = x.rank - 1;
  Plan& plan = *new (memory)
                   Plan{nullptr, attributes.exclusive(), {x.shape[last], {x.strides[last], y.strides[last]}}};
  visit_dtype(x.dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) plan.run = pick_run<T>(kind == ReduceKind::kSum);
    // Integers wrap alike with a sign and without.
    if constexpr (std::is_integral_v<T>)
      plan.run = pick_run<std::make_unsigned_t<T>>(kind == ReduceKind::kSum);
  });
  const int64_t* const strides[] = {x.strides, y.strides};
  plan.rows.assign(x.extents().first(last), strides, true);
  plan.group = plan.rows.inner().strides[0] == 1 ? kInterleavedRows : kSeparateRows;
  plan.tasks = task_count(step.threads, ceil_div(plan.rows.count(), plan.group), 2 * x.count());
  return execute;
}

}  // namespace

extern constexpr Kernel kAccumulateKernel{sizeof(Plan), 1, 1, prepare, nullptr};

}  // namespace ferrule::cpu
