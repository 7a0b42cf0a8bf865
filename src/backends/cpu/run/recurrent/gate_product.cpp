#include "backends/cpu/run/recurrent/gate_product.h"

#include "backends/cpu/run/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/recurrent/gate_product.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/elementwise/bundle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTileRows = 6;

/// One vector's worth of a gate's columns. Those that would hold only a panel's padding are never made.
struct Strip {
  const float* weights;
  const float* start;
  int64_t start_stride;
  float* sum;
};

/// As many strips as leave the accumulators in registers.
constexpr int64_t tile_strips(int64_t rows) {
  if (rows == 1) return kChunkVectors;
  return rows <= 3 || kLanes == 16 ? 4 : 2;
}

template <int64_t kRows, int64_t kStrips>
HWY_INLINE void multiply_tile(const GateProduct& product, int64_t first_row, const Strip* strips) {
  const float* rows[kRows];
  const float* weights[kStrips];
  Vec sums[kRows][kStrips];
  FERRULE_UNROLLED(r, kRows) rows[r] = product.rows[first_row + r];
  FERRULE_UNROLLED(s, kStrips) {
    weights[s] = strips[s].weights;
    FERRULE_UNROLLED(r, kRows) sums[r][s] = load(strips[s].start + (first_row + r) * strips[s].start_stride);
  }
  for (int64_t k = 0; k < product.depth; ++k) {
    FERRULE_UNROLLED(r, kRows) {
      const Vec value = splat(rows[r][k]);
      FERRULE_UNROLLED(s, kStrips)
      sums[r][s] = hn::MulAdd(value, load(weights[s] + k * kPanelWidth), sums[r][s]);
    }
  }
  const int64_t width = product.width;
  FERRULE_UNROLLED(s, kStrips) {
    float* const sum = strips[s].sum + first_row * width;
    FERRULE_UNROLLED(r, kRows) store(sums[r][s], sum + r * width);
  }
}

template <int64_t kRows, int64_t kStrips = tile_strips(kRows)>
void multiply_rows(const GateProduct& product, int64_t first_row, const Strip* strips, int64_t count) {
  for (; count >= kStrips; count -= kStrips, strips += kStrips)
    multiply_tile<kRows, kStrips>(product, first_row, strips);
  if constexpr (kStrips > 1) {
    if (count > 0) multiply_rows<kRows, kStrips / 2>(product, first_row, strips, count);
  }
}

}  // namespace

void multiply_chunk(const GateProduct& product, int64_t first, int64_t count) {
  const int64_t panel_size = product.depth * kPanelWidth;
  const int64_t gate_size = ceil_div(product.width, kPanelWidth) * panel_size;
  int64_t gate = 0;
  int64_t column = first * kLanes;
  Strip strips[kChunkVectors];
  for (int64_t s = 0; s < count; ++s, column += kLanes) {
    for (; column >= product.width; column -= product.width) ++gate;
    const GateProduct::Gate& own = product.gates[gate];
    const int64_t in_panel = panel_size == 0 ? 0 : column & (kPanelWidth - 1);
    strips[s] = {product.panels + gate * gate_size + (column - in_panel) * product.depth + in_panel,
                 own.start + column, own.start_stride, own.sum + column};
  }
  int64_t row = 0;
  for (; row + kTileRows <= product.row_count; row += kTileRows)
    multiply_rows<kTileRows>(product, row, strips, count);
  // clang-format off
  switch (product.row_count - row) {
    case 1: return multiply_rows<1>(product, row, strips, count);
    case 2: return multiply_rows<2>(product, row, strips, count);
    case 3: return multiply_rows<3>(product, row, strips, count);
    case 4: return multiply_rows<4>(product, row, strips, count);
    case 5: return multiply_rows<5>(product, row, strips, count);
    default: return;
  }
  // clang-format on
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

ChunkFunction find_chunk_function(Isa isa) { return FERRULE_FOR_ISA(isa, multiply_chunk); }

}  // namespace ferrule::cpu
#endif
