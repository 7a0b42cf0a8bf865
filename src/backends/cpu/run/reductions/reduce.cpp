#include "backends/cpu/run/reductions/reduce.h"

#include <new>
#include <type_traits>

#include "backends/cpu/run/reductions/combine.h"

namespace ferrule::cpu {
namespace {

/// Folds `extent` elements into `*total`, a WideTotal<T>.
template <ReduceKind kKind, class T>
void fold_run(void* total, const void* x, int64_t offset, int64_t stride, int64_t extent) {
  WideTotal<T> folded = *static_cast<WideTotal<T>*>(total);
  for (int64_t i = 0; i < extent; ++i)
    folded = combine<kKind>(folded, static_cast<WideTotal<T>>(static_cast<const T*>(x)[offset + i * stride]));
  *static_cast<WideTotal<T>*>(total) = folded;
}

/// `count` is the divisor of a mean, and negative for the other kinds.
template <class T>
void store_total(const void* total, int64_t count, void* y, int64_t offset) {
  WideTotal<T> result = *static_cast<const WideTotal<T>*>(total);
  if constexpr (std::is_arithmetic_v<T>) {
    if (count > 0 || (count == 0 && std::is_floating_point_v<T>)) result /= static_cast<WideTotal<T>>(count);
  }
  static_cast<T*>(y)[offset] = static_cast<T>(result);
}

/// The types are behind pointers, so that one walk serves them all.
struct PlainPlan : ReducePlan {
  union AnyTotal {
    double real;
    int64_t integer;
    uint64_t natural;
    Bool truth;
  } identity;
  void (*fold)(void* total, const void* x, int64_t offset, int64_t stride, int64_t extent);
  void (*store)(const void* total, int64_t count, void* y, int64_t offset);
};

bool reduce_plainly(const void* prepared, const StepCall& call) {
  const auto& plan = *static_cast<const PlainPlan*>(prepared);
  const auto& run = plan.reduced.inner();
  const size_t depth = plan.reduced.rank - 1;
  const int64_t runs = plan.count > 0 ? plan.reduced.count(depth) : 0;
  const int64_t outputs = plan.kept.count();
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t /*thread*/) {
    const int64_t begin = task_begin(task, plan.tasks, outputs);
    plan.kept.for_each(
        plan.kept.rank, begin, task_begin(task + 1, plan.tasks, outputs), [&](const int64_t* at) {
          auto total = plan.identity;
          plan.reduced.for_each(depth, 0, runs, [&](const int64_t* start) {
            plan.fold(&total, call.data[0], at[0] + start[0], run.strides[0], run.extent);
          });
          plan.store(&total, plan.kind == ReduceKind::kMean ? plan.count : -1, call.data[1], at[1]);
        });
  });
  return true;
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  const auto kind = static_cast<ReduceKind>(step.as<fb::Reduce>().kind());
  if (kind >= ReduceKind::kCount) return malformed(status, "unknown kind of Reduce");
  if (x.dtype != y.dtype || (!is_number(x.dtype) && x.dtype != DType::kBool))
    return malformed(status, "Reduce takes numbers or bool");
  if (x.rank < y.rank || !y.has_shape(x.extents().first(y.rank)))
    return malformed(status, "Reduce's output has the wrong shape");

  PlainPlan& plan = *new (memory) PlainPlan;
  plan.kind = kind;
  plan.count = x.count() / y.count();
  const int64_t* const kept_strides[] = {x.strides, y.strides};
  const int64_t* const reduced_strides[] = {x.strides + y.rank};
  plan.kept.assign(y.extents(), kept_strides, true);
  plan.reduced.assign(x.extents().subspan(plan.count > 0 ? y.rank : x.rank), reduced_strides, true);
  if (x.dtype == DType::kFloat32 && plan.count > 0) {
    if (const Execute execute = plan_vector_reduce(plan, step)) return execute;
  }
  visit_dtype(x.dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, Bool>) {
      plan.store = store_total<T>;
      plan.fold = visit_fold(kind, [&](auto known) {
        new (&plan.identity) WideTotal<T>(identity_of<known(), T>());
        return &fold_run<known(), T>;
      });
    }
  });
  plan.tasks = task_count(step.threads, y.count(), 2 * x.count());
  return reduce_plainly;
}

}  // namespace

extern constexpr Kernel kReduceKernel{sizeof(PlainPlan), 1, 1, prepare, nullptr};

}  // namespace ferrule::cpu
