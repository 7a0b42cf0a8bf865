#include <new>
#include <type_traits>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/loop_nest.h"
#include "backends/cpu/run/reductions/combine.h"

namespace ferrule::cpu {
namespace {

/// The place of the first extreme element, or of the first NaN.
template <class T, bool kSmallest>
int64_t find_extreme(const void* data, int64_t offset, int64_t stride, int64_t extent) {
  const T* x = static_cast<const T*>(data) + offset;
  T best = x[0];
  int64_t place = 0;
  for (int64_t i = 0; i < extent; ++i) {
    const T value = x[i * stride];
    if (kSmallest ? value >= best : value <= best) [[likely]]
      continue;
    if (is_nan(value)) return i;
    best = value;
    place = i;
  }
  return place;
}

struct Plan {
  int64_t (*find)(const void* data, int64_t offset, int64_t stride, int64_t extent);
  /// The last of ties is the first when the axis is read from its end.
  bool backwards;
  int64_t extent;
  int64_t stride;
  int64_t tasks;
  LoopNest<2> kept;
};

bool execute(const void* prepared, const StepCall& call) {
  const Plan& plan = *static_cast<const Plan*>(prepared);
  const int64_t outputs = plan.kept.count();
  const int64_t last = plan.extent - 1;
  auto* y = call.operand<int64_t>(1);
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t /*thread*/) {
    const int64_t end = task_begin(task + 1, plan.tasks, outputs);
    plan.kept.for_each(plan.kept.rank, task_begin(task, plan.tasks, outputs), end, [&](const int64_t* at) {
      y[at[1]] = plan.backwards
                     ? last - plan.find(call.data[0], at[0] + last * plan.stride, -plan.stride, plan.extent)
                     : plan.find(call.data[0], at[0], plan.stride, plan.extent);
    });
  });
  return true;
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  const auto& attributes = step.as<fb::ArgReduce>();
  if (!is_number(x.dtype) || y.dtype != DType::kInt64)
    return malformed(status, "ArgReduce takes numbers and gives int64");
  if (x.rank != y.rank + 1 || !y.has_shape(x.extents().first(y.rank)))
    return malformed(status, "ArgReduce's output has the wrong shape");
  if (x.shape[y.rank] == 0) {
    status.fail(FERRULE_INVALID_ARGUMENT, "an empty axis has no ",
                attributes.smallest() ? "smallest" : "largest", " element");
    return nullptr;
  }
  Plan& plan = *new (memory) Plan{nullptr, attributes.last_of_ties(), x.shape[y.rank], x.strides[y.rank]};
  visit_dtype(x.dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>)
      plan.find = attributes.smallest() ? find_extreme<T, true> : find_extreme<T, false>;
  });
  const int64_t* const strides[] = {x.strides, y.strides};
  plan.kept.assign(y.extents(), strides, true);
  plan.tasks = task_count(step.threads, y.count(), 2 * x.count());
  return execute;
}

}  // namespace

extern constexpr Kernel kArgReduceKernel{sizeof(Plan), 1, 1, prepare, nullptr};

}  // namespace ferrule::cpu
