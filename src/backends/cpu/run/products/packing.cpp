#include "backends/cpu/run/products/packing.h"

#include <algorithm>

#include "backends/cpu/run/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/products/packing.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/elementwise/bundle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kSquare = 4;

/// Writes four rows of a panel, four wide, from four columns that each run along memory.
HWY_INLINE void transpose_square(const float* from, int64_t stride, float* to) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t row = 0; row < kSquare; ++row) {
    for (int64_t column = 0; column < kSquare; ++column)
      to[row * kPanelWidth + column] = from[column * stride + row];
  }
#else
  const hn::FixedTag<float, kSquare> d;
  const auto a = hn::LoadU(d, from);
  const auto b = hn::LoadU(d, from + stride);
  const auto c = hn::LoadU(d, from + 2 * stride);
  const auto e = hn::LoadU(d, from + 3 * stride);
  const auto front_even = hn::InterleaveLower(d, a, c);
  const auto front_odd = hn::InterleaveLower(d, b, e);
  const auto back_even = hn::InterleaveUpper(d, a, c);
  const auto back_odd = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, front_even, front_odd), d, to);
  hn::StoreU(hn::InterleaveUpper(d, front_even, front_odd), d, to + kPanelWidth);
  hn::StoreU(hn::InterleaveLower(d, back_even, back_odd), d, to + 2 * kPanelWidth);
  hn::StoreU(hn::InterleaveUpper(d, back_even, back_odd), d, to + 3 * kPanelWidth);
#endif
}

/// The matrix is at most one panel wide.
HWY_INLINE void pack_panel(const MatrixView& matrix, float* panel) {
  const auto [data, rows, columns, row_stride, column_stride] = matrix;
  if (columns < kPanelWidth) {
    for (int64_t i = 0; i < rows * kPanelWidth; i += kLanes) store(hn::Zero(kFloats), panel + i);
  } else if (column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      store_bundle(load_bundle<kPanelWidth / kLanes>(data + row * row_stride), panel + row * kPanelWidth);
    }
    return;
  }
  const int64_t square_rows = row_stride == 1 ? rows & -kSquare : 0;
  const int64_t square_columns = columns & -kSquare;
  for (int64_t column = 0; column < square_columns; column += kSquare) {
    for (int64_t row = 0; row < square_rows; row += kSquare) {
      transpose_square(data + column * column_stride + row, column_stride,
                       panel + row * kPanelWidth + column);
    }
  }
  for (int64_t row = square_columns == columns ? square_rows : 0; row < rows; ++row) {
    for (int64_t column = row < square_rows ? square_columns : 0; column < columns; ++column) {
      panel[row * kPanelWidth + column] = data[row * row_stride + column * column_stride];
    }
  }
}

void pack_matrix(const MatrixView& matrix, float* panels) {
  for (int64_t first = 0; first < matrix.columns; first += kPanelWidth) {
    pack_panel({matrix.data + first * matrix.column_stride, matrix.rows,
                std::min(kPanelWidth, matrix.columns - first), matrix.row_stride, matrix.column_stride},
               panels + first * matrix.rows);
  }
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

PackMatrix matrix_packer(Isa isa) { return FERRULE_FOR_ISA(isa, pack_matrix); }

}  // namespace ferrule::cpu
#endif
