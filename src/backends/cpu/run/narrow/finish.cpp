#include "backends/cpu/run/narrow/finish.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/narrow/finish.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/narrow/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

using narrow::Finish;
using narrow::RowScaling;
using narrow::Sums;

/// One vector of columns.
template <Sums kKind, bool kPartial>
class Columns {
 public:
  HWY_INLINE Columns(const Finish& finish, int64_t column)
      : finish_(finish),
        column_(column),
        lanes_(kPartial ? finish.columns - column : kLanes),
        factors_(ColumnFactors::of<kPartial>(finish, column, lanes_)) {}

  template <int kRows>
  HWY_INLINE void to_floats(int64_t row) const {
    Vec tile[kRows][1];
    results(row, tile);
    finish_tile<kPartial>(tile, finish_.sink, row, column_, lanes_);
  }

  template <int kRows>
  HWY_INLINE void to_codes(int64_t row) const {
    Vec tile[kRows][1];
    results(row, tile);
    const int64_t stride = finish_.sink.y_stride;
    uint8_t* y = static_cast<uint8_t*>(finish_.y) + row * stride + column_;
    FERRULE_UNROLLED(r, kRows) {
      store_narrow(to_code(tile[r][0], splat(finish_.low), splat(finish_.high), finish_.y_zero),
                   y + r * stride, lanes_);
    }
  }

  HWY_INLINE void to_integers(int64_t row) const {
    Words sums[1];
    integers(row, sums);
    store_first(as_floats(sums[0]), static_cast<float*>(finish_.y) + row * finish_.sink.y_stride + column_,
                lanes_);
  }

 private:
  HWY_INLINE Vec plain(int64_t row) const {
    return load_lanes<kPartial>(static_cast<const float*>(finish_.sums) + row * finish_.sums_stride + column_,
                                lanes_);
  }

  template <int kRows>
  HWY_INLINE void integers(int64_t row, Words (&sums)[kRows]) const {
    FERRULE_UNROLLED(r, kRows) {
      sums[r] = factors_.offsets +
                (kKind == Sums::kIntegers ? as_words(plain(row + r)) : hn::ConvertTo(kWords, plain(row + r)));
    }
    if (finish_.scalings == nullptr) return;
    const RowScaling* scalings = finish_.scalings + row;
    FERRULE_UNROLLED(r, kRows) sums[r] = sums[r] - as_words(factors_.totals) * splat_word(scalings[r].zero);
    if (finish_.zeros == nullptr) return;
    FERRULE_UNROLLED(r, kRows) sums[r] = sums[r] - factors_.zeros * splat_word(scalings[r].sum);
  }

  template <int kRows>
  HWY_INLINE void results(int64_t row, Vec (&tile)[kRows][1]) const {
    const RowScaling* scalings = finish_.scalings;
    if constexpr (kKind == Sums::kFloats) {
      FERRULE_UNROLLED(r, kRows) tile[r][0] = plain(row + r);
      if (finish_.totals != nullptr) {
        FERRULE_UNROLLED(r, kRows) {
          const int32_t zero = scalings != nullptr ? scalings[row + r].zero : finish_.common.zero;
          tile[r][0] = hn::NegMulAdd(factors_.totals, splat(static_cast<float>(zero)), tile[r][0]);
        }
      }
    } else {
      Words sums[kRows];
      integers(row, sums);
      FERRULE_UNROLLED(r, kRows) tile[r][0] = hn::ConvertTo(kFloats, sums[r]);
    }
    if (scalings != nullptr) {
      FERRULE_UNROLLED(r, kRows) tile[r][0] = tile[r][0] * splat(scalings[row + r].scale);
    }
    FERRULE_UNROLLED(r, kRows) tile[r][0] = hn::MulAdd(tile[r][0], factors_.scales, factors_.bias);
  }

  const Finish& finish_;
  int64_t column_;
  int64_t lanes_;
  ColumnFactors factors_;
};

template <Sums kKind, bool kPartial>
HWY_INLINE void finish_vector(const Finish& finish, int64_t column) {
  constexpr int kRows = kLanes > 1 ? 6 : 1;
  const Columns<kKind, kPartial> columns(finish, column);
  const int64_t rows = finish.rows;
  int64_t row = 0;
  if (finish.dtype == DType::kFloat32) {
    for (; row + kRows <= rows; row += kRows) columns.template to_floats<kRows>(row);
    for (; row < rows; ++row) columns.template to_floats<1>(row);
  } else if (finish.dtype == DType::kInt32) {
    for (; row < rows; ++row) columns.to_integers(row);
  } else {
    for (; row + kRows <= rows; row += kRows) columns.template to_codes<kRows>(row);
    for (; row < rows; ++row) columns.template to_codes<1>(row);
  }
}

template <Sums kKind>
void finish_sums(const Finish& given) {
  // A copy, which a store of bytes cannot be taken to change.
  const Finish finish = given;
  int64_t column = 0;
  for (; column + kLanes <= finish.columns; column += kLanes) finish_vector<kKind, false>(finish, column);
  if constexpr (kLanes > 1) {
    if (column < finish.columns) finish_vector<kKind, true>(finish, column);
  }
  finish_called(given.sink, 0, finish.rows, finish.columns);
}

void finish_any(const Finish& finish) {
  if (finish.kind == Sums::kIntegers) return finish_sums<Sums::kIntegers>(finish);
  if (finish.kind == Sums::kFloats) return finish_sums<Sums::kFloats>(finish);
  finish_sums<Sums::kIntegersAsFloats>(finish);
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::narrow {

Finisher finisher_for(Isa isa) { return FERRULE_FOR_ISA(isa, finish_any); }

}  // namespace ferrule::cpu::narrow
#endif
