// One pass over each row gathers what beats the K-th best so far, and drops the worse half of the gathered
// whenever their buffer fills. So a row takes linear time in any order, and only K elements are sorted.
#include <algorithm>
#include <new>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/loop_nest.h"
#include "backends/cpu/run/reductions/combine.h"
#include "backends/cpu/run/selection/ranking.h"

namespace ferrule::cpu {
namespace {

struct Plan {
  void (*select)(const Plan& plan, const StepCall& call, const int64_t* at, Ranked* best);
  /// All ones for the largest, which makes the least key the best.
  uint64_t flip;
  int64_t extent;
  int64_t wanted;
  int64_t capacity;
  /// Along the last axis of x, of the values and of the places.
  int64_t strides[3];
  int64_t tasks;
  LoopNest<3> rows;
};

int64_t buffer_capacity(int64_t extent, int64_t wanted) {
  return std::min(extent, saturating_add(saturating_mul(wanted, 2), 16));
}

/// Moves the best to the front, and returns the key of the worst of them.
[[gnu::noinline]] uint64_t keep_best(Ranked* best, int64_t count, int64_t wanted) {
  std::nth_element(best, best + wanted - 1, best + count);
  return best[wanted - 1].key;
}

template <class T>
void select_row(const Plan& plan, const StepCall& call, const int64_t* at, Ranked* best) {
  const T* x = call.operand<const T>(0) + at[0];
  const auto [stride, value_stride, place_stride] = plan.strides;
  const uint64_t flip = plan.flip;
  const int64_t extent = plan.extent;
  for (int64_t i = 0; i < plan.capacity; ++i) best[i] = {sort_key(x[i * stride]) ^ flip, i};
  uint64_t bar = keep_best(best, plan.capacity, plan.wanted);
  int64_t count = plan.wanted;
  for (int64_t i = plan.capacity; i < extent; ++i) {
    const uint64_t key = sort_key(x[i * stride]) ^ flip;
    if (key >= bar) [[likely]]
      continue;
    best[count++] = {key, i};
    if (count == plan.capacity) bar = keep_best(best, std::exchange(count, plan.wanted), plan.wanted);
  }
  if (count > plan.wanted) keep_best(best, count, plan.wanted);
  std::sort(best, best + plan.wanted);

  auto* values = call.operand<T>(1);
  auto* places = call.operand<int64_t>(2);
  for (int64_t i = 0; i < plan.wanted; ++i) {
    if (values != nullptr) values[at[1] + i * value_stride] = x[best[i].place * stride];
    if (places != nullptr) places[at[2] + i * place_stride] = best[i].place;
  }
}

bool execute(const void* prepared, const StepCall& call) {
  const Plan& plan = *static_cast<const Plan*>(prepared);
  const int64_t rows = plan.rows.count();
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t /*thread*/) {
    Ranked* best = reinterpret_cast<Ranked*>(call.scratch) + task * plan.capacity;
    plan.rows.for_each(plan.rows.rank, task_begin(task, plan.tasks, rows),
                       task_begin(task + 1, plan.tasks, rows),
                       [&](const int64_t* at) { plan.select(plan, call, at, best); });
  });
  return true;
}

const Operand& either_output(const StepSetup& step) {
  return step.outputs[step.outputs[0].present() ? 0 : 1];
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& values = step.outputs[0];
  const Operand& places = step.outputs[1];
  const Operand& y = either_output(step);
  if (!is_number(x.dtype) || (values.present() && values.dtype != x.dtype) ||
      (places.present() && places.dtype != DType::kInt64))
    return malformed(status, "TopK takes numbers, and gives them and their int64 places");
  const size_t last = x.rank - 1;
  if (x.rank == 0 || y.rank != x.rank || !std::equal(x.shape, x.shape + last, y.shape) ||
      y.shape[last] > x.shape[last] || (places.present() && !places.has_shape(y.extents())))
    return malformed(status, "TopK's outputs have the wrong shape");

  Plan& plan = *new (memory) Plan{nullptr,
                                  step.as<fb::TopK>().smallest() ? 0 : UINT64_MAX,
                                  x.shape[last],
                                  y.shape[last],
                                  buffer_capacity(x.shape[last], y.shape[last]),
                                  {x.strides[last], values.strides[last], places.strides[last]}};
  visit_dtype(x.dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) plan.select = select_row<T>;
  });
  const int64_t* const strides[] = {x.strides, values.strides, places.strides};
  plan.rows.assign(x.extents().first(last), strides, true);
  const int64_t most_tasks = std::min(plan.rows.count(), static_cast<int64_t>(step.threads));
  plan.tasks = task_count(step.threads, most_tasks, 3 * x.count() + 100 * y.count());
  return execute;
}

int64_t scratch(const StepSetup& step) {
  const Operand& x = step.inputs[0];
  const Operand& y = either_output(step);
  if (x.rank == 0 || y.rank == 0) return 0;
  const int64_t buffers = saturating_mul(buffer_capacity(x.shape[x.rank - 1], y.shape[y.rank - 1]),
                                         static_cast<int64_t>(step.threads));
  return saturating_mul(std::min(buffers, x.count()), sizeof(Ranked));
}

}  // namespace

extern constexpr Kernel kTopKKernel{sizeof(Plan), 1, 2, prepare, scratch};

}  // namespace ferrule::cpu
