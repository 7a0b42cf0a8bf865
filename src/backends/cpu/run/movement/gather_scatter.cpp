// Gather and Scatter are one walk: indices become checked offsets, a batch at a time, and runs move by them.
#include <algorithm>
#include <atomic>
#include <new>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/loop_nest.h"
#include "backends/cpu/run/movement/indexed_runs.h"
#include "backends/cpu/run/reductions/combine.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kEven = 0;     // Gather's y, or Scatter's updates
constexpr size_t kIndexed = 1;  // Gather's data, or Scatter's target
constexpr size_t kFirstIndex = 2;
using Nest = LoopNest<kFirstIndex + kMaxRank>;

struct IndexedAxis {
  int64_t extent;
  int64_t step;
};

struct Plan {
  MoveRuns move;
  IndexedRuns runs;
  size_t even_operand;
  size_t indexed_operand;
  size_t index_count;
  bool has_wide_indices;
  int64_t run_count;
  int64_t tasks;
  IndexedAxis axes[kMaxRank];
  /// Over the runs. The indices' strides are in elements, and the others in bytes.
  Nest nest;
};

[[gnu::cold, gnu::noinline]] bool refuse(int64_t index, int64_t extent, Status& status) {
  // Operators that do not count from the end put this in the place of a negative index.
  if (index == kInt64Min) return status.fail(FERRULE_INVALID_ARGUMENT, "a negative index is out of range");
  status.fail(FERRULE_INVALID_ARGUMENT, "index ", index, " is out of range: ");
  if (extent == 0) return status.add("the axis is empty");
  return status.add("an axis of ", extent, " takes ", -extent, " to ", extent - 1);
}

/// Adds each index's share to its offset, which for the first axis starts at 0. `status` may be null.
template <bool kIsFirst, class Index>
bool add_offsets(const Index* indices, int64_t stride, IndexedAxis axis, std::span<int64_t> offsets,
                 Status* status) {
  for (size_t i = 0; i < offsets.size(); ++i) {
    const int64_t index = indices[static_cast<int64_t>(i) * stride];
    const int64_t place = index + (axis.extent & (index >> 63));
    if (static_cast<uint64_t>(place) >= static_cast<uint64_t>(axis.extent))
      return status != nullptr && refuse(index, axis.extent, *status);
    offsets[i] = (kIsFirst ? 0 : offsets[i]) + place * axis.step;
  }
  return true;
}

/// Moves runs [begin, end) of the inner loop whose views start at `at`.
template <class Index>
bool move_row(const Plan& plan, const StepCall& call, const int64_t* at, int64_t begin, int64_t end,
              Status* status) {
  constexpr int64_t kBatch = 128;
  const int64_t* strides = plan.nest.inner().strides;
  int64_t batch[kBatch];
  for (int64_t first = begin; first < end; first += kBatch) {
    const std::span offsets(batch, static_cast<size_t>(std::min(kBatch, end - first)));
    if (plan.index_count == 0) std::fill(offsets.begin(), offsets.end(), 0);
    for (size_t k = 0; k < plan.index_count; ++k) {
      const int64_t stride = strides[kFirstIndex + k];
      const Index* indices = call.operand<Index>(1 + k) + at[kFirstIndex + k] + first * stride;
      const auto add = k == 0 ? add_offsets<true, Index> : add_offsets<false, Index>;
      if (!add(indices, stride, plan.axes[k], offsets, status)) return false;
    }
    const int64_t step = strides[kIndexed];
    for (size_t i = 0; step != 0 && i < offsets.size(); ++i) offsets[i] += static_cast<int64_t>(i) * step;
    plan.move(plan.runs, call.operand<std::byte>(plan.even_operand) + at[kEven] + first * strides[kEven],
              call.operand<std::byte>(plan.indexed_operand) + at[kIndexed] + first * step, offsets);
  }
  return true;
}

bool move_runs(const Plan& plan, const StepCall& call, int64_t begin, int64_t end, Status* status) {
  const int64_t width = plan.nest.inner().extent;
  const auto move = plan.has_wide_indices ? move_row<int64_t> : move_row<int32_t>;
  static constexpr int64_t kOrigin[kFirstIndex + kMaxRank] = {};
  if (plan.nest.rank == 1) return move(plan, call, kOrigin, begin, end, status);
  int64_t row_start = begin / width * width;
  bool in_range = true;
  plan.nest.for_each(plan.nest.rank - 1, begin / width, ceil_div(end, width), [&](const int64_t* at) {
    in_range = in_range && move(plan, call, at, std::max<int64_t>(begin - row_start, 0),
                                std::min(end - row_start, width), status);
    row_start += width;
  });
  return in_range;
}

bool execute(const void* prepared, const StepCall& call) {
  const Plan& plan = *static_cast<const Plan*>(prepared);
  if (plan.tasks > 1) {
    std::atomic<bool> failed{false};
    parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t /*thread*/) {
      if (!move_runs(plan, call, task_begin(task, plan.tasks, plan.run_count),
                     task_begin(task + 1, plan.tasks, plan.run_count), nullptr))
        failed.store(true, std::memory_order_relaxed);
    });
    // A failure is repeated on this thread, so that its message does not depend on timing.
    if (!failed.load(std::memory_order_relaxed)) return true;
  }
  return move_runs(plan, call, 0, plan.run_count, call.status);
}

/// What is wrong with the operands, or null.
const char* find_fault(const Operand& even, const Operand& indexed, std::span<const Operand> indices) {
  if (size_of(even.dtype) == 0 || even.dtype != indexed.dtype) return "indexing cannot change a type";
  if (indexed.rank != indices.size() + even.rank ||
      !even.has_shape(indexed.extents().subspan(indices.size())))
    return "the indexed tensor has the wrong shape";
  for (const Operand& index : indices) {
    if ((index.dtype != DType::kInt32 && index.dtype != DType::kInt64) || index.dtype != indices[0].dtype)
      return "indices must be all int32 or all int64";
    if (!index.has_shape(even.extents())) return "the indices have the wrong shape";
  }
  return nullptr;
}

Plan& plan_walk(void* memory, const Operand& even, const Operand& indexed, std::span<const Operand> indices,
                bool in_any_order) {
  Plan& plan = *new (memory) Plan{};
  const auto size = static_cast<int64_t>(size_of(even.dtype));
  plan.index_count = indices.size();
  const int64_t* strides[kFirstIndex + kMaxRank] = {even.strides, indexed.strides + indices.size()};
  for (size_t k = 0; k < indices.size(); ++k) {
    strides[kFirstIndex + k] = indices[k].strides;
    plan.axes[k] = {indexed.shape[k], indexed.strides[k] * size};
    plan.has_wide_indices = indices[k].dtype == DType::kInt64;
  }
  Nest& nest = plan.nest;
  nest.assign(even.extents(), strides, in_any_order);
  for (auto& loop : std::span(nest.loops, nest.rank)) {
    loop.strides[kEven] *= size;
    loop.strides[kIndexed] *= size;
  }
  const Nest::Loop inner = nest.inner();
  plan.runs.extent = 1;
  if (std::all_of(inner.strides + kFirstIndex, std::end(inner.strides), [](int64_t s) { return s == 0; })) {
    plan.runs = {inner.extent, inner.strides[kEven], inner.strides[kIndexed]};
    if (--nest.rank == 0) nest.loops[nest.rank++] = {1, {}};
  }
  plan.runs.spacing = nest.inner().strides[kEven];
  plan.run_count = nest.count();
  plan.tasks = 1;
  return plan;
}

Execute prepare_gather(const StepSetup& step, void* memory, Status& status) {
  if (step.inputs.empty()) return malformed(status, "wrong number of operands");
  const Operand& y = step.outputs[0];
  const auto indices = step.inputs.subspan(1);
  if (const char* fault = find_fault(y, step.inputs[0], indices)) return malformed(status, fault);
  Plan& plan = plan_walk(memory, y, step.inputs[0], indices, true);
  const auto size = static_cast<int64_t>(size_of(y.dtype));
  plan.even_operand = step.inputs.size();
  plan.move = find_run_gatherer(plan.runs, size);
  plan.tasks = task_count(step.threads, plan.run_count, 4 * plan.run_count + y.count() * size / 8);
  return execute;
}

template <ReduceKind kKind, class T>
void combine_runs(const IndexedRuns& runs, std::byte* updates, std::byte* target,
                  std::span<const int64_t> offsets) {
  for_each_indexed(runs, updates, target, offsets, [](const std::byte* update, std::byte* place) {
    T& element = *reinterpret_cast<T*>(place);
    element = combine<kKind>(element, *reinterpret_cast<const T*>(update));
  });
}

/// Null if the type has no arithmetic.
MoveRuns find_combiner(ScatterKind kind, DType dtype) {
  constexpr ReduceKind kFolds[] = {ReduceKind::kSum, ReduceKind::kProd, ReduceKind::kMin, ReduceKind::kMax};
  const ReduceKind fold = kFolds[static_cast<size_t>(kind) - static_cast<size_t>(ScatterKind::kAdd)];
  MoveRuns found = nullptr;
  visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, Bool>)
      found = visit_fold(fold, [](auto known) { return &combine_runs<known(), T>; });
  });
  return found;
}

Execute prepare_scatter(const StepSetup& step, void* memory, Status& status) {
  if (step.inputs.empty()) return malformed(status, "wrong number of operands");
  const Operand& updates = step.inputs[0];
  const auto indices = step.inputs.subspan(1);
  const auto kind = static_cast<ScatterKind>(step.as<fb::Scatter>().kind());
  if (kind >= ScatterKind::kCount) return malformed(status, "unknown kind of Scatter");
  if (const char* fault = find_fault(updates, step.outputs[0], indices)) return malformed(status, fault);
  Plan& plan = plan_walk(memory, updates, step.outputs[0], indices, false);
  plan.indexed_operand = step.inputs.size();
  plan.move = kind == ScatterKind::kReplace
                  ? find_run_scatterer(plan.runs, static_cast<int64_t>(size_of(updates.dtype)))
                  : find_combiner(kind, updates.dtype);
  return plan.move != nullptr ? execute : malformed(status, "Scatter combines only numbers and bool");
}

}  // namespace

extern constexpr Kernel kGatherKernel{sizeof(Plan), kVaries, 1, prepare_gather, nullptr};
extern constexpr Kernel kScatterKernel{sizeof(Plan), kVaries, 1, prepare_scatter, nullptr};

}  // namespace ferrule::cpu
