// Passes over one long row, and over short rows side by side.
#if defined(FERRULE_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_ROWS_INL_H_
#undef FERRULE_ROWS_INL_H_
#else
#define FERRULE_ROWS_INL_H_
#endif

#include <algorithm>

#include "backends/cpu/run/elementwise/bundle-inl.h"
#include "backends/cpu/run/elementwise/copy_block.h"
#include "backends/cpu/run/rowwise/rows.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

/// A long row fills a vector under every instruction set.
inline constexpr int64_t kLongRow = 16;
inline constexpr int64_t kMaxGroup = 8;

/// How many long rows go through each pass together. Their chains of dependent instructions then overlap,
/// and they are still in the L1 cache for the next pass.
inline int64_t group_size(int64_t length) { return length <= 256 ? kMaxGroup : (length <= 1024 ? 2 : 1); }

struct Sums {
  Vec plain;
  Vec squares;
};

/// Adds up `term(x, i)`, a bundle, over the bundles x at places i of a long row; each lane gets the totals.
/// Places near the end may be visited twice, but count once.
template <class Term>
HWY_INLINE Sums sum_row(const float* row, int64_t length, const Term& term) {
  // Summing in stretches keeps the rounding error of a very long row small.
  constexpr int64_t kStretch = 256 * kLanes;
  Bundle<1> plain = 0.0F;
  Bundle<1> squares = 0.0F;
  int64_t i = 0;
  while (i + 4 * kLanes <= length) {
    Bundle<4> some = 0.0F;
    Bundle<4> some_squares = 0.0F;
    for (const int64_t end = std::min(length, i + kStretch); i + 4 * kLanes <= end; i += 4 * kLanes) {
      const Bundle<4> value = term(load_bundle<4>(row + i), i);
      some = some + value;
      some_squares = mul_add(value, value, some_squares);
    }
    plain = plain + ((some[0] + some[1]) + (some[2] + some[3]));
    squares = squares + ((some_squares[0] + some_squares[1]) + (some_squares[2] + some_squares[3]));
  }
  for (; i < length; i += kLanes) {
    const int64_t at = std::min(i, length - kLanes);
    Bundle<1> value = term(load_bundle<1>(row + at), at);
    if (at != i) value[0] = hn::IfThenZeroElse(hn::FirstN(kFloats, static_cast<size_t>(i - at)), value[0]);
    plain = plain + value;
    squares = mul_add(value, value, squares);
  }
  return {hn::SumOfLanes(kFloats, plain[0]), hn::SumOfLanes(kFloats, squares[0])};
}

/// Writes `function(x, i)` for the vectors x at places i of a long row, which may be `to` itself.
template <class Function>
HWY_INLINE void map_row(const float* from, float* to, int64_t length, const Function& function) {
  const int64_t last = length - kLanes;
  const Vec overlapping = function(load(from + last), last);
  HWY_UNROLL(2)
  for (int64_t i = 0; i < last; i += kLanes) store(function(load(from + i), i), to + i);
  store(overlapping, to + last);
}

/// A vector's worth of short rows, one in each lane.
struct Columns {
  static constexpr int64_t kStride = 64;
  float* first;

  HWY_INLINE Vec get(int64_t i) const { return load(first + i * kStride); }
  HWY_INLINE void set(int64_t i, Vec value) const { store(value, first + i * kStride); }
};

/// Calls `body(columns)`, which turns x into y in place, until all the short rows are done.
template <class Body>
HWY_INLINE void for_short_rows(const Rows& all, const Body& body) {
  HWY_ALIGN float tile[kLongRow * Columns::kStride];
  for (int64_t first = 0; first < all.count; first += Columns::kStride) {
    const Rows rows = all.part(first, Columns::kStride);
    if (rows.count % kLanes != 0) {
      const Columns partial{tile + rows.count / kLanes * kLanes};
      for (int64_t i = 0; i < rows.length; ++i) partial.set(i, splat(0));
    }
    copy_block(rows.x, {rows.x_stride, 1}, tile, {1, Columns::kStride}, rows.count, rows.length,
               sizeof(float));
    for (int64_t row = 0; row < rows.count; row += kLanes) body(Columns{tile + row});
    copy_block(tile, {1, Columns::kStride}, rows.y, {rows.y_stride, 1}, rows.count, rows.length,
               sizeof(float));
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
