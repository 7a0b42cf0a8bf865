#include "backends/cpu/run/products/scores.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/products/scores.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/elementwise/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();
constexpr int64_t kRows = Scores::kRowsAtOnce;
/// A vector from each of several rows.
using Column = Bundle<kRows>;

HWY_INLINE Vec load_mask(const float* from, int64_t stride, int64_t lanes) {
  if (stride == 1) return lanes == kLanes ? load(from) : load_first(from, lanes);
  HWY_ALIGN float gathered[kLanes] = {};
  for (int64_t i = 0; i < lanes; ++i) gathered[i] = from[i * stride];
  return load(gathered);
}

/// Scales and masks the rows from `row`, pads them to whole vectors with minus infinity, and gives the
/// largest score of each. That may miss a NaN, which spoils the row's sum anyway.
HWY_INLINE Column mask_rows(const Scores& scores, int64_t row, float scale, const ScoreMask& mask) {
  const int64_t stride = scores.stride;
  const int64_t mask_step = mask.column_stride;
  const bool is_masked = mask.data != nullptr;
  float* first = scores.data + row * stride;
  const float* masks[kRows] = {};
  if (is_masked) {
    FERRULE_UNROLLED(i, kRows) masks[i] = mask.data + std::min(row + i, scores.rows - 1) * mask.row_stride;
  }
  // Finite, so that a row which is all minus infinity sums to 0, and can be told from one with a NaN.
  Column largest(std::numeric_limits<float>::lowest());
  const auto update = [&](int64_t at, int64_t lanes, int64_t step) HWY_ATTR __attribute__((always_inline)) {
    // Not fused, so that it rounds and overflows as the formula does.
    Column column = load_bundle<kRows>(first + at, stride) * scale;
    FERRULE_UNROLLED(i, kRows) {
      if (is_masked) column[i] = hn::Add(column[i], load_mask(masks[i] + at * step, step, lanes));
      if (lanes < kLanes) {
        column[i] =
            hn::IfThenElse(hn::FirstN(kFloats, static_cast<size_t>(lanes)), column[i], splat(kMinusInfinity));
      }
      largest[i] = hn::Max(largest[i], column[i]);
    }
    store_bundle(column, first + at, stride);
  };
  const int64_t columns = scores.columns;
  int64_t at = 0;
  if (!is_masked || mask_step == 1) {
    for (; at + kLanes <= columns; at += kLanes) update(at, kLanes, 1);
  }
  for (; at < columns; at += kLanes) update(at, std::min(kLanes, columns - at), mask_step);
  FERRULE_UNROLLED(i, kRows) largest[i] = hn::MaxOfLanes(kFloats, largest[i]);
  return largest;
}

void exponentiate(const Scores& scores, float scale, const ScoreMask& mask) {
  const int64_t stride = scores.stride;
  // The rows past the last are worked on too, and stale bytes there might be slow subnormal numbers.
  std::fill(scores.data + scores.rows * stride,
            scores.data + (scores.rows + kRows - 1) / kRows * kRows * stride, 0.0F);
  for (int64_t row = 0; row < scores.rows; row += kRows) {
    const Column largest = mask_rows(scores, row, scale, mask);
    Column sums(0.0F);
    float* first = scores.data + row * stride;
    for (float *at = first, *end = first + scores.columns; at < end; at += kLanes) {
      const Column weights = vector_exp(load_bundle<kRows>(at, stride) - largest);
      store_bundle(weights, at, stride);
      sums = sums + weights;
    }
    FERRULE_UNROLLED(i, kRows) scores.factors[row + i] = 1 / hn::GetLane(hn::SumOfLanes(kFloats, sums[i]));
  }
}

void normalise(const Scores& scores, float* y, int64_t columns, int64_t stride) {
  for (int64_t row = 0; row < scores.rows; ++row) {
    const float factor = scores.factors[row];
    float* first = y + row * stride;
    int64_t at = 0;
    for (; at + kLanes <= columns; at += kLanes) store(hn::Mul(load(first + at), splat(factor)), first + at);
    for (; at < columns; ++at) first[at] *= factor;
  }
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

ScoreFunctions score_functions(Isa isa) {
  return {FERRULE_FOR_ISA(isa, exponentiate), FERRULE_FOR_ISA(isa, normalise)};
}

}  // namespace ferrule::cpu
#endif
