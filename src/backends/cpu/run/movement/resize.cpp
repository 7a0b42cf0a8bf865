// Scales and regions are data, so Resize finds its taps each time that it runs, in scratch.
#include <algorithm>
#include <cmath>
#include <limits>
#include <new>
#include <type_traits>

#include "backends/cpu/run/movement/resize_rows.h"
#include "backends/cpu/run/movement/strided_copy.h"
#include "base/limits.h"

namespace ferrule::cpu {
namespace {

constexpr auto kTapBytes = static_cast<int64_t>(sizeof(int64_t) + sizeof(double));

struct Plan {
  ResizeRule rule;
  Isa isa;
  size_t threads;
  int64_t row_bytes;
  Operand x;
  Operand y;
  bool is_resized[kMaxRank];
  /// One element of y's type.
  uint64_t extrapolation;
};

ResizeRule rule_of(const StepSetup& step) {
  const auto& attributes = step.as<fb::Resize>();
  const auto kind = static_cast<ResizeKind>(attributes.kind());
  return {kind,
          static_cast<Coordinates>(attributes.coordinates()),
          static_cast<Rounding>(attributes.rounding()),
          attributes.exclude_outside(),
          attributes.antialias(),
          kind != ResizeKind::kNearest && step.inputs[0].dtype == DType::kFloat64,
          attributes.cubic_coefficient()};
}

int64_t row_bytes(const StepSetup& step) {
  const Operand& x = step.inputs[0];
  if (rule_of(step).kind == ResizeKind::kNearest) return 0;
  int64_t longest = 0;
  for (const uint8_t axis : *step.as<fb::Resize>().axes()) {
    if (axis < x.rank) longest = std::max(longest, x.shape[axis]);
  }
  const int64_t elements = std::min({saturating_mul(longest, kResizeChannels), x.count(), kMaxElements});
  return round_up(elements * static_cast<int64_t>(size_of(x.dtype)), kAlignment);
}

/// A row for each thread, then the taps.
int64_t scratch_size(const StepSetup& step) {
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  int64_t bytes = saturating_mul(row_bytes(step), static_cast<int64_t>(step.threads));
  for (const uint8_t axis : *step.as<fb::Resize>().axes()) {
    if (axis >= x.rank || axis >= y.rank) continue;
    bytes = saturating_add(bytes,
                           saturating_mul(most_taps(rule_of(step), x.shape[axis], y.shape[axis]), kTapBytes));
  }
  return bytes;
}

bool read_axis(const Plan& plan, const StepCall& call, size_t i, ResizeAxis& axis) {
  axis = {plan.x.shape[i], plan.y.shape[i], 0, 0, 1};
  if (const auto* scales = call.operand<float>(1)) {
    axis.scale = scales[i];
  } else {
    axis.scale = static_cast<double>(axis.y_extent) / static_cast<double>(axis.x_extent);
  }
  if (!(axis.scale > 0) || std::isinf(axis.scale))
    return call.status->fail(FERRULE_INVALID_ARGUMENT, "each scale of a resize must be positive and finite");
  const auto* region = call.operand<float>(2);
  if (region == nullptr || plan.rule.coordinates != Coordinates::kCropAndResize) return true;
  axis.region_start = region[i];
  axis.region_end = region[plan.x.rank + i];
  return (std::isfinite(axis.region_start) && std::isfinite(axis.region_end)) ||
         call.status->fail(FERRULE_INVALID_ARGUMENT, "the region of a resize must be finite");
}

/// Writes places [begin, end) along `axis` of y from `from`, which is one element if it has no strides.
void copy_slab(const Plan& plan, const StepCall& call, size_t axis, int64_t begin, int64_t end,
               const void* from, const int64_t* from_strides) {
  if (begin == end) return;
  Operand slab = plan.y;
  slab.shape[axis] = end - begin;
  StridedCopy copy;
  copy.assign(slab.extents(), slab.strides, from_strides, slab.dtype, plan.isa, plan.threads);
  const int64_t offset = begin * slab.strides[axis] * static_cast<int64_t>(size_of(slab.dtype));
  copy.run(call.operand<std::byte>(3) + offset, from, call.pool);
}

bool execute(const void* prepared, const StepCall& call) {
  const Plan& plan = *static_cast<const Plan*>(prepared);
  ResizeTaps all_taps[kMaxRank] = {};
  std::byte* const tables = call.scratch + plan.row_bytes * static_cast<int64_t>(plan.threads);
  std::byte* unused = tables;
  for (size_t i = 0; i < plan.y.rank; ++i) {
    if (!plan.is_resized[i]) continue;
    ResizeAxis axis;
    if (!read_axis(plan, call, i, axis)) return false;
    if (leaves_unchanged(plan.rule, axis)) continue;
    ResizeTaps& taps = all_taps[i];
    taps.width = tap_width(plan.rule, axis);
    const int64_t count = saturating_mul(taps.width, axis.y_extent);
    if (count > most_taps(plan.rule, axis.x_extent, axis.y_extent)) {
      return call.status->fail(FERRULE_INVALID_ARGUMENT, "the scale is far too small for a resize from ",
                               axis.x_extent, " to ", axis.y_extent, " elements");
    }
    taps.places = reinterpret_cast<int64_t*>(unused);
    taps.weights = reinterpret_cast<double*>(taps.places + count);
    unused += count * kTapBytes;
    find_taps(plan.rule, axis, taps);
  }
  if (unused == tables) {
    copy_slab(plan, call, 0, 0, plan.y.rank > 0 ? plan.y.shape[0] : 1, call.data[0], plan.x.strides);
    return true;
  }
  resize_rows({plan.x, plan.y, all_taps, plan.rule.kind == ResizeKind::kNearest, plan.isa, plan.threads,
               call.scratch, plan.row_bytes},
              call.operand<std::byte>(3), call.operand<std::byte>(0), call.pool);
  for (size_t i = 0; i < plan.y.rank; ++i) {
    if (all_taps[i].width == 0) continue;
    copy_slab(plan, call, i, 0, all_taps[i].inside_begin, &plan.extrapolation, nullptr);
    copy_slab(plan, call, i, all_taps[i].inside_end, plan.y.shape[i], &plan.extrapolation, nullptr);
  }
  return true;
}

/// Integers truncate and saturate, and NaN gives 0.
template <class T>
T convert(float value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (value >= static_cast<float>(Limits::max())) return Limits::max();
    if (value <= static_cast<float>(Limits::min())) return Limits::min();
    return std::isnan(value) ? T{0} : static_cast<T>(value);
  } else if constexpr (std::is_same_v<T, Bool>) {
    return Bool(value != 0);
  } else {
    return static_cast<T>(value);
  }
}

/// What is wrong with the attributes or the operands' types, or null.
const char* find_fault(const StepSetup& step, const ResizeRule& rule) {
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  if (rule.kind >= ResizeKind::kCount || rule.coordinates >= Coordinates::kCount ||
      rule.rounding >= Rounding::kCount)
    return "unknown kind of Resize";
  if (size_of(y.dtype) == 0 || x.dtype != y.dtype || x.rank != y.rank)
    return "Resize takes operands of one rank and type";
  if (rule.kind != ResizeKind::kNearest && x.dtype != DType::kFloat32 && x.dtype != DType::kFloat64)
    return "Resize interpolates only float32 and float64";
  for (const size_t i : {size_t{1}, size_t{2}}) {
    const Operand& list = step.inputs[i];
    if (list.present() && (list.dtype != DType::kFloat32 ||
                           !list.has_shape({static_cast<int64_t>(i * x.rank)}) || !list.is_dense()))
      return "Resize's scales and region must be dense float32, for every axis";
  }
  return nullptr;
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  const auto& attributes = step.as<fb::Resize>();
  const ResizeRule rule = rule_of(step);
  if (const char* fault = find_fault(step, rule)) return malformed(status, fault);
  Plan& plan = *new (memory) Plan{rule, step.isa, step.threads, row_bytes(step), x, y};
  for (const uint8_t axis : *attributes.axes()) {
    if (axis >= y.rank) return malformed(status, "Resize names an axis that is not there");
    plan.is_resized[axis] = true;
  }
  for (size_t axis = 0; axis < y.rank; ++axis) {
    if (!plan.is_resized[axis] && x.shape[axis] != y.shape[axis])
      return malformed(status, "Resize changes an axis that it does not name");
  }
  if (x.count() == 0) {
    status.fail(FERRULE_INVALID_ARGUMENT, "an empty tensor (", ShapeText{x.extents()},
                ") cannot be resized to ", ShapeText{y.extents()});
    return nullptr;
  }
  visit_dtype(y.dtype,
              [&]<class T>(T) { new (&plan.extrapolation) T(convert<T>(attributes.extrapolation())); });
  return execute;
}

}  // namespace

extern constexpr Kernel kResizeKernel{sizeof(Plan), 3, 1, prepare, scratch_size};

}  // namespace ferrule::cpu
