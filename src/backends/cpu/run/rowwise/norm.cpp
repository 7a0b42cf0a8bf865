#include <new>

#include "backends/cpu/run/rowwise/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/rowwise/norm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/rowwise/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

/// A normalised x is (x - centre) * factor + offset. The centre is the mean as first summed, and the offset
/// makes up for its rounding error, which matters when the mean dwarfs the spread.
struct Normaliser {
  Vec centre;
  Vec factor;
  Vec offset;

  /// From the sums of x - centre.
  HWY_INLINE void fit(const Sums& deviations, Vec inverse_length, float epsilon, bool rms) {
    const Vec error = rms ? splat(0) : deviations.plain * inverse_length;
    const Vec variance = at_least(hn::NegMulAdd(error, error, deviations.squares * inverse_length), splat(0));
    factor = splat(1) / hn::Sqrt(variance + splat(epsilon));
    offset = hn::Neg(error * factor);
  }

  HWY_INLINE Vec apply(Vec x) const { return hn::MulAdd(x - centre, factor, offset); }
};

HWY_INLINE void write_row(const float* from, float* to, int64_t length, Normaliser normaliser,
                          const float* scale, const float* bias) {
  if (scale != nullptr && bias != nullptr) {
    return map_row(from, to, length, [&](Vec x, int64_t i) HWY_ATTR {
      return hn::MulAdd(normaliser.apply(x), load(scale + i), load(bias + i));
    });
  }
  map_row(from, to, length, [&](Vec x, int64_t i) HWY_ATTR {
    const Vec y = normaliser.apply(x);
    if (scale != nullptr) return y * load(scale + i);
    return bias != nullptr ? y + load(bias + i) : y;
  });
}

void normalise_group(const Rows& rows, const float* scale, const float* bias, float epsilon, bool rms) {
  const Vec inverse_length = splat(1 / static_cast<float>(rows.length));
  Normaliser normalisers[kMaxGroup];
  for (int64_t r = 0; r < rows.count; ++r) {
    const auto itself = [](const auto& x, int64_t /*i*/) HWY_ATTR { return x; };
    normalisers[r].centre =
        rms ? splat(0) : sum_row(rows.x + r * rows.x_stride, rows.length, itself).plain * inverse_length;
  }
  for (int64_t r = 0; r < rows.count; ++r) {
    const Vec centre = normalisers[r].centre;
    const auto deviation = [&](const auto& x, int64_t /*i*/) HWY_ATTR { return x - centre; };
    normalisers[r].fit(sum_row(rows.x + r * rows.x_stride, rows.length, deviation), inverse_length, epsilon,
                       rms);
  }
  for (int64_t r = 0; r < rows.count; ++r) {
    write_row(rows.x + r * rows.x_stride, rows.y + r * rows.y_stride, rows.length, normalisers[r], scale,
              bias);
  }
}

void normalise_columns(Columns columns, int64_t length, const float* scale, const float* bias, float epsilon,
                       bool rms) {
  const Vec inverse_length = splat(1 / static_cast<float>(length));
  Vec total = splat(0);
  for (int64_t i = 0; i < length && !rms; ++i) total = total + columns.get(i);
  Normaliser normaliser;
  normaliser.centre = total * inverse_length;
  Sums deviations{splat(0), splat(0)};
  for (int64_t i = 0; i < length; ++i) {
    const Vec deviation = columns.get(i) - normaliser.centre;
    deviations = {deviations.plain + deviation, hn::MulAdd(deviation, deviation, deviations.squares)};
  }
  normaliser.fit(deviations, inverse_length, epsilon, rms);
  for (int64_t i = 0; i < length; ++i) {
    columns.set(i, hn::MulAdd(normaliser.apply(columns.get(i)), splat(scale != nullptr ? scale[i] : 1),
                              splat(bias != nullptr ? bias[i] : 0)));
  }
}

}  // namespace

void normalise_rows(const Rows& rows, const float* scale, const float* bias, float epsilon, bool rms) {
  if (rows.length < kLongRow) {
    return for_short_rows(rows, [&](Columns columns) HWY_ATTR {
      normalise_columns(columns, rows.length, scale, bias, epsilon, rms);
    });
  }
  const int64_t group = group_size(rows.length);
  for (int64_t first = 0; first < rows.count; first += group) {
    normalise_group(rows.part(first, group), scale, bias, epsilon, rms);
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {
namespace {

struct NormPlan {
  void (*function)(const Rows& rows, const float* scale, const float* bias, float epsilon, bool rms);
  float epsilon;
  bool rms;
  RowWalk walk;
};

bool execute(const void* memory, const StepCall& call) {
  const auto& plan = *static_cast<const NormPlan*>(memory);
  plan.walk.run(call.operand<float>(0), call.operand<float>(3), call.pool, [&](const Rows& rows) {
    plan.function(rows, call.operand<float>(1), call.operand<float>(2), plan.epsilon, plan.rms);
  });
  return true;
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  NormPlan& plan = *new (memory) NormPlan;
  plan.function = FERRULE_FOR_ISA(step.isa, normalise_rows);
  plan.epsilon = step.as<fb::Norm>().epsilon();
  plan.rms = step.as<fb::Norm>().rms();
  constexpr int64_t kCyclesFor16 = 10;
  if (!plan.walk.assign(step, kCyclesFor16)) return malformed(status, "Norm takes rows of float32");
  for (const Operand& row : step.inputs.subspan(1)) {
    if (row.present() &&
        !(row.dtype == DType::kFloat32 && row.has_shape({plan.walk.length()}) && row.is_unit(0)))
      return malformed(status, "Norm's scale and bias are each one row of float32");
  }
  return execute;
}

}  // namespace

extern constexpr Kernel kNormKernel{sizeof(NormPlan), 3, 1, prepare, nullptr};

}  // namespace ferrule::cpu
#endif
