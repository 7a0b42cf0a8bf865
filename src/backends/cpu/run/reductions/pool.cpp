#include "backends/cpu/run/reductions/pool.h"

#include <limits>
#include <new>
#include <type_traits>

#include "backends/cpu/run/reductions/combine.h"
#include "base/limits.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kRank = 5;
constexpr size_t kWidthAxis = 3;
constexpr size_t kChannelAxis = 4;

/// Calls `body(offset, place)` for each tap, in row-major order.
template <class Body>
void for_each_tap(const PoolPlan& plan, const PoolRow& row, const PoolTaps& width, const Body& body) {
  for (int64_t i = 0; i < row.depth.count; ++i) {
    const int64_t d = row.depth.first + i * plan.depth.dilation;
    for (int64_t j = 0; j < row.height.count; ++j) {
      const int64_t h = row.height.first + j * plan.height.dilation;
      for (int64_t k = 0; k < width.count; ++k) {
        const int64_t w = width.first + k * plan.width.dilation;
        body(row.x_image + d * plan.depth.x_stride + h * plan.height.x_stride + w * plan.width.x_stride,
             (d * plan.height.x_extent + h) * plan.width.x_extent + w);
      }
    }
  }
}

/// `place` becomes -1 for a window with no taps.
template <class T>
T largest_tap(const PoolPlan& plan, const PoolRow& row, const PoolTaps& width, const T* x, int64_t& place) {
  T largest = std::numeric_limits<T>::lowest();
  place = -1;
  for_each_tap(plan, row, width, [&](int64_t offset, int64_t tap_place) {
    if (place >= 0 && (x[offset] <= largest || is_nan(largest))) return;
    largest = x[offset];
    place = tap_place;
  });
  return largest;
}

template <class T>
T average_tap(const PoolPlan& plan, const PoolRow& row, const PoolTaps& width, const T* x) {
  using Total = WideTotal<T>;
  Total sum = 0;
  for_each_tap(plan, row, width, [&](int64_t offset, int64_t /*place*/) {
    sum = combine<ReduceKind::kSum, Total>(sum, x[offset]);
  });
  const int64_t divisor = saturating_mul(row.depth.divisor * row.height.divisor, width.divisor);
  return static_cast<T>(divisor > 0 ? sum / static_cast<Total>(divisor) : 0);
}

template <class T>
void pool_row_plainly(const PoolPlan& plan, const PoolRow& row, const StepCall& call, float* /*scratch*/) {
  const T* x = call.operand<T>(0);
  auto* places = call.operand<int64_t>(2);
  for (int64_t w = 0; w < plan.width.y_extent; ++w) {
    const PoolTaps width = plan.width.taps(w, plan.kind);
    T* y = call.operand<T>(1) + row.y + w * plan.width.y_stride;
    for (int64_t c = 0; c < plan.channels; ++c) {
      int64_t place = 0;
      const T* channel = plan.is_x_empty ? x : x + c;
      y[c] = plan.kind == PoolKind::kMax ? largest_tap(plan, row, width, channel, place)
                                         : average_tap(plan, row, width, channel);
      if (places != nullptr) places[row.places + w * plan.width.places_stride + c] = place;
    }
  }
}

int64_t row_count(const PoolPlan& plan) {
  return plan.batch.y_extent * plan.depth.y_extent * plan.height.y_extent;
}

bool execute(const void* prepared, const StepCall& call) {
  const auto& plan = *static_cast<const PoolPlan*>(prepared);
  constexpr int64_t kRowsBetweenPolls = 64;
  const int64_t rows = row_count(plan);
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t thread) {
    float* scratch =
        reinterpret_cast<float*>(call.scratch) + static_cast<int64_t>(thread) * plan.scratch_floats;
    const int64_t end = task_begin(task + 1, plan.tasks, rows);
    for (int64_t row = task_begin(task, plan.tasks, rows); row < end; ++row) {
      if (row % kRowsBetweenPolls == 0 && call.is_cancelled()) return;
      const int64_t h = row % plan.height.y_extent;
      const int64_t d = row / plan.height.y_extent % plan.depth.y_extent;
      const int64_t n = row / plan.height.y_extent / plan.depth.y_extent;
      const auto offset = [&](int64_t PoolAxis::*stride) {
        return n * plan.batch.*stride + d * plan.depth.*stride + h * plan.height.*stride;
      };
      plan.pool_row(plan,
                    {n * plan.batch.x_stride, offset(&PoolAxis::y_stride), offset(&PoolAxis::places_stride),
                     plan.depth.taps(d, plan.kind), plan.height.taps(h, plan.kind)},
                    call, scratch);
    }
  });
  return true;
}

/// Room for a row of x, so that D and H can be folded first and W after.
int64_t scratch_floats(const StepSetup& step) {
  const Operand& x = step.inputs[0];
  const auto& windows = *step.as<fb::Pool>().windows();
  if (x.dtype != DType::kFloat32 || x.rank != kRank || windows.size() != 3) return 0;
  if (windows[0]->size() == 1 && windows[1]->size() == 1) return 0;
  constexpr auto kLine = static_cast<int64_t>(kAlignment / sizeof(float));
  return round_up(std::min(saturating_mul(x.shape[kWidthAxis], x.shape[kChannelAxis]), kMaxElements), kLine);
}

int64_t scratch_size(const StepSetup& step) {
  return saturating_mul(scratch_floats(step), static_cast<int64_t>(step.threads * sizeof(float)));
}

/// What is wrong with the operands, or null.
const char* find_fault(const StepSetup& step, PoolKind kind) {
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  const Operand& places = step.outputs[1];
  if (kind >= PoolKind::kCount) return "unknown kind of Pool";
  if (!is_number(x.dtype) || y.dtype != x.dtype) return "Pool takes numbers";
  if (step.as<fb::Pool>().windows()->size() != 3 || step.sizes.size() != 6)
    return "Pool takes three windows and six paddings";
  if (x.rank != kRank || y.rank != kRank || x.shape[0] != y.shape[0] ||
      x.shape[kChannelAxis] != y.shape[kChannelAxis] || !x.is_unit(kChannelAxis) || !y.is_unit(kChannelAxis))
    return "Pool takes channels-last operands of rank 5";
  if (places.present() && (kind != PoolKind::kMax || places.dtype != DType::kInt64 ||
                           !places.has_shape(y.extents()) || !places.is_unit(kChannelAxis)))
    return "Pool's places must be int64, like the output of a maximum";
  return nullptr;
}

/// Whether the window is sound, and no place that it reaches can overflow.
bool is_valid(const PoolAxis& axis) {
  const auto is_moderate = [](int64_t padding) {
    return padding >= -kMaxElements && padding <= kMaxElements;
  };
  return axis.size > 0 && axis.stride > 0 && axis.dilation > 0 && is_moderate(axis.before) &&
         is_moderate(axis.after) && saturating_mul(axis.y_extent, axis.stride) <= kInt64Max / 4;
}

void plan_vectors(PoolPlan& plan, const StepSetup& step) {
  const PoolAxis& width = plan.width;
  const int64_t last_start = width.x_extent - 1 - (width.size - 1) * width.dilation;
  plan.inner_begin = std::min(ceil_div(std::max<int64_t>(width.before, 0), width.stride), width.y_extent);
  plan.inner_end =
      std::clamp(floor_div(last_start + width.before, width.stride) + 1, plan.inner_begin, width.y_extent);
  // Folding rows first pays where windows overlap much, and where one pixel cannot fill a vector.
  constexpr int64_t kFewChannels = 8;
  if (width.size > 2 * width.stride || plan.channels < kFewChannels)
    plan.scratch_floats = scratch_floats(step);
  plan.pool_row = find_vector_pool(plan.kind, step.isa);
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  const Operand& places = step.outputs[1];
  const auto& attributes = step.as<fb::Pool>();
  const auto kind = static_cast<PoolKind>(attributes.kind());
  if (const char* fault = find_fault(step, kind)) return malformed(status, fault);

  PoolPlan& plan = *new (memory) PoolPlan{kind, x.count() == 0, x.shape[kChannelAxis]};
  PoolAxis* const axes[] = {&plan.batch, &plan.depth, &plan.height, &plan.width};
  int64_t taps = 1;
  for (flatbuffers::uoffset_t i = 0; i < std::size(axes); ++i) {
    PoolAxis& axis = *axes[i];
    if (i > 0) {
      const fb::Window& window = *attributes.windows()->Get(i - 1);
      axis = {window.size(), window.stride(), window.dilation(), step.sizes[i - 1], step.sizes[i + 2]};
    }
    axis.x_extent = x.shape[i];
    axis.y_extent = y.shape[i];
    axis.x_stride = x.strides[i];
    axis.y_stride = y.strides[i];
    axis.places_stride = places.present() ? places.strides[i] : 0;
    if (i == 0) continue;
    if (!is_valid(axis)) return malformed(status, "Pool's window or padding is out of range");
    // With no element to read, the other axes must not be walked either.
    if (plan.is_x_empty) axis.x_extent = 0;
    taps = saturating_mul(taps, std::min(axis.size, axis.x_extent));
  }

  // A longer sum needs the plain loop's doubles.
  constexpr int64_t kMostSummedTaps = 1024;
  const bool has_vectors = x.dtype == DType::kFloat32 && !places.present() && !plan.is_x_empty &&
                           (kind == PoolKind::kMax || taps <= kMostSummedTaps);
  if (has_vectors) {
    plan_vectors(plan, step);
  } else {
    visit_dtype(x.dtype, [&]<class T>(T) {
      if constexpr (std::is_arithmetic_v<T>) plan.pool_row = pool_row_plainly<T>;
    });
  }
  plan.tasks =
      task_count(step.threads, row_count(plan), saturating_mul(y.count(), taps) / (has_vectors ? 6 : 1));
  return execute;
}

}  // namespace

extern constexpr Kernel kPoolKernel{sizeof(PoolPlan), 1, 2, prepare, scratch_size};

}  // namespace ferrule::cpu
