#include <new>

#include "backends/cpu/run/rowwise/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/rowwise/softmax.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/elementwise/log_trig-inl.h"
#include "backends/cpu/run/rowwise/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

/// It may pass over a NaN, which reaches the whole row through the sum anyway.
HWY_INLINE Vec largest_of(const float* row, int64_t length) {
  Bundle<4> most = load(row + length - kLanes);
  int64_t i = 0;
  for (; i + 4 * kLanes <= length; i += 4 * kLanes) {
    FERRULE_UNROLLED(j, 4) most[j] = hn::Max(most[j], load(row + i + j * kLanes));
  }
  for (; i + kLanes < length; i += kLanes) most[0] = hn::Max(most[0], load(row + i));
  return hn::MaxOfLanes(kFloats, hn::Max(hn::Max(most[0], most[1]), hn::Max(most[2], most[3])));
}

HWY_INLINE Vec unless_one(Vec power) { return hn::IfThenZeroElse(hn::Eq(power, splat(1)), power); }

/// The logarithm of a sum of powers, the largest of which is 1. `lesser` is the sum of those under 1, and
/// restores the digits that a total near 1 has lost.
HWY_INLINE Vec log_of_total(Vec total, Vec lesser) {
  const Vec ones = hn::Round(total - lesser);
  return vector_log(total) + (lesser - (total - ones)) / total;
}

void softmax_of_group(const Rows& rows, bool log) {
  Vec largest[kMaxGroup];
  Vec totals[kMaxGroup];
  for (int64_t r = 0; r < rows.count; ++r) largest[r] = largest_of(rows.x + r * rows.x_stride, rows.length);
  for (int64_t r = 0; r < rows.count; ++r) {
    float* const y = rows.y + r * rows.y_stride;
    const Vec shift = largest[r];
    const auto keep_exp = [&](const auto& x, int64_t i) HWY_ATTR {
      const auto power = vector_exp(x - shift);
      store_bundle(power, y + i);
      return power;
    };
    totals[r] = sum_row(rows.x + r * rows.x_stride, rows.length, keep_exp).plain;
  }
  for (int64_t r = 0; r < rows.count; ++r) {
    float* const y = rows.y + r * rows.y_stride;
    if (log) {
      const Vec shift = largest[r];
      const auto lesser = []<auto kParts>(Bundle<kParts> powers, int64_t /*i*/) HWY_ATTR {
        FERRULE_UNROLLED(j, kParts) powers[j] = unless_one(powers[j]);
        return powers;
      };
      const Vec log_total = log_of_total(totals[r], sum_row(y, rows.length, lesser).plain);
      map_row(rows.x + r * rows.x_stride, y, rows.length,
              [&](Vec x, int64_t /*i*/) HWY_ATTR { return x - shift - log_total; });
    } else {
      const Vec share = splat(1) / totals[r];
      map_row(y, y, rows.length, [&](Vec power, int64_t /*i*/) HWY_ATTR { return power * share; });
    }
  }
}

void softmax_of_columns(Columns columns, int64_t length, bool log) {
  Vec largest = columns.get(0);
  for (int64_t i = 1; i < length; ++i) largest = hn::Max(largest, columns.get(i));
  Vec total = splat(0);
  Vec lesser = splat(0);
  for (int64_t i = 0; i < length; ++i) {
    const Vec shifted = columns.get(i) - largest;
    const Vec power = vector_exp(shifted);
    total = total + power;
    if (log) lesser = lesser + unless_one(power);
    columns.set(i, log ? shifted : power);
  }
  const Vec correction = log ? log_of_total(total, lesser) : splat(1) / total;
  for (int64_t i = 0; i < length; ++i)
    columns.set(i, log ? columns.get(i) - correction : columns.get(i) * correction);
}

}  // namespace

void softmax_rows(const Rows& rows, bool log) {
  if (rows.length < kLongRow) {
    return for_short_rows(rows,
                          [&](Columns columns) HWY_ATTR { softmax_of_columns(columns, rows.length, log); });
  }
  const int64_t group = group_size(rows.length);
  for (int64_t first = 0; first < rows.count; first += group) softmax_of_group(rows.part(first, group), log);
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {
namespace {

struct SoftmaxPlan {
  void (*function)(const Rows& rows, bool log);
  bool log;
  RowWalk walk;
};

bool execute(const void* memory, const StepCall& call) {
  const auto& plan = *static_cast<const SoftmaxPlan*>(memory);
  plan.walk.run(call.operand<float>(0), call.operand<float>(1), call.pool,
                [&](const Rows& rows) { plan.function(rows, plan.log); });
  return true;
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  SoftmaxPlan& plan = *new (memory) SoftmaxPlan;
  plan.function = FERRULE_FOR_ISA(step.isa, softmax_rows);
  plan.log = step.as<fb::Softmax>().log();
  constexpr int64_t kCyclesFor16 = 24;
  return plan.walk.assign(step, kCyclesFor16) ? execute : malformed(status, "Softmax takes rows of float32");
}

}  // namespace

extern constexpr Kernel kSoftmaxKernel{sizeof(SoftmaxPlan), 1, 1, prepare, nullptr};

}  // namespace ferrule::cpu
#endif
