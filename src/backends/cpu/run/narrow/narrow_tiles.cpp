#include "backends/cpu/run/narrow/narrow_tiles.h"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/narrow/narrow_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/narrow/dots-inl.h"
#include "backends/cpu/run/narrow/finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

using narrow::kLaneBytes;
using narrow::Panels;
using narrow::Strip;
using narrow::StripMultiplier;

constexpr int kTileVectors = kHas32Registers ? 4 : 2;

template <class Dot, int kRows, int kVectors>
HWY_INLINE void add_step(typename Dot::Sum (&sums)[kRows][kVectors], const std::byte* const (&rows)[kRows],
                         int64_t step, const Words (&lanes)[kVectors]) {
  typename Dot::Side weights[kVectors];
  FERRULE_UNROLLED(v, kVectors) weights[v] = Dot::weights(lanes[v]);
  FERRULE_UNROLLED(r, kRows) {
    const auto x = Dot::row(splat_bytes(rows[r] + step * kLaneBytes));
    FERRULE_UNROLLED(v, kVectors) sums[r][v] = Dot::add(sums[r][v], x, weights[v]);
  }
}

/// Adds all the steps to a tile.
template <class Dot, int kRows, int kVectors>
HWY_INLINE void add_steps(typename Dot::Sum (&sums)[kRows][kVectors], const Strip& strip, int64_t row,
                          int64_t column) {
  const int64_t steps = strip.panels.steps;
  const int64_t panel_stride = steps * kPanelWidth;
  const int32_t* panel = strip.panels.data + panel_offset(column, panel_stride);
  const std::byte* rows[kRows];
  FERRULE_UNROLLED(r, kRows) rows[r] = strip.rows + (row + r) * strip.row_bytes;
  const auto add = [&](int64_t step) HWY_ATTR __attribute__((always_inline)) {
    Words lanes[kVectors];
    FERRULE_UNROLLED(v, kVectors) lanes[v] = load(panel + panel_offset(v * kLanes, panel_stride));
    add_step<Dot>(sums, rows, step, lanes);
    panel += kPanelWidth;
  };
  const Lookahead& lookahead = strip.lookahead;
  const int64_t terms = lookahead.terms_per_line;
  int64_t step = 0;
  if (terms <= steps) {
    for (uintptr_t ahead = lookahead.at(row, column); terms <= steps - step;
         ahead += lookahead.bytes_per_line) {
      lookahead.fetch<ceil_div(kVectors * kLanes, kPanelWidth)>(ahead);
      for (const int64_t stop = step + terms; step < stop; step = hidden(step + 1)) add(step);
    }
  }
  for (; step < steps; step = hidden(step + 1)) add(step);
}

/// Leaves the sums as they are.
template <class Dot>
struct WholeTile {
  static constexpr int kHeight = Dot::kRows;

  template <int kRows, int kVectors>
  static HWY_NOINLINE void multiply(const Strip& strip, Range rows, int64_t column) {
    for (int64_t row = rows.begin; row < rows.end; row += kRows) {
      typename Dot::Sum sums[kRows][kVectors];
      FERRULE_FOR_TILE(r, v) sums[r][v] = hn::Zero(hn::DFromV<typename Dot::Sum>());
      add_steps<Dot>(sums, strip, row, column);
      const int64_t stride = strip.columns;
      auto* to = static_cast<hn::TFromV<typename Dot::Sum>*>(strip.sums) + row * stride + column;
      FERRULE_FOR_TILE(r, v) store(sums[r][v], to + r * stride + v * kLanes);
    }
  }
};

/// Takes the sums to codes while they are in registers: in a mobile network that is half the work.
template <class Dot>
struct CodeTile {
  static constexpr int kHeight = Dot::kRows;

  template <int kRows, int kVectors>
  static HWY_NOINLINE void multiply(const Strip& strip, Range rows, int64_t column) {
    const narrow::Finish& finish = *strip.to_codes;
    int64_t lanes[kVectors];
    ColumnFactors factors[kVectors];
    for (int64_t v = 0; v < kVectors; ++v) {
      const int64_t first = std::min(column + v * kLanes, finish.columns);
      lanes[v] = std::min(finish.columns - first, kLanes);
      factors[v] = ColumnFactors::of<true>(finish, first, lanes[v]);
    }
    for (int64_t row = rows.begin; row < rows.end; row += kRows) {
      Words sums[kRows][kVectors];
      FERRULE_FOR_TILE(r, v) sums[r][v] = factors[v].offsets;
      add_steps<Dot>(sums, strip, row, column);
      const Vec low = splat(finish.low);
      const Vec high = splat(finish.high);
      const int32_t zero = finish.y_zero;
      const int64_t stride = finish.sink.y_stride;
      uint8_t* y = static_cast<uint8_t*>(finish.y) + row * stride + column;
      FERRULE_UNROLLED(v, kVectors) {
        FERRULE_UNROLLED(r, kRows) {
          sums[r][v] =
              to_code(hn::MulAdd(hn::ConvertTo(kFloats, sums[r][v]), factors[v].scales, factors[v].bias), low,
                      high, zero);
        }
        if (HWY_LIKELY(lanes[v] == kLanes)) {
          FERRULE_UNROLLED(r, kRows) store_narrow(sums[r][v], y + r * stride + v * kLanes);
        } else if (lanes[v] > 0) {
          FERRULE_UNROLLED(r, kRows) store_narrow(sums[r][v], y + r * stride + v * kLanes, lanes[v]);
        }
      }
    }
  }
};

/// Each block's sums are scaled, and added up as floats.
template <class Dot, bool kHasNibbles>
struct BlockTile {
  static constexpr int kHeight = Dot::kRows / 2;

  template <int kRows, int kVectors>
  static HWY_INLINE void add_block(Words (&sums)[kRows][kVectors], const std::byte* const (&rows)[kRows],
                                   const Panels& panels, int64_t block, int64_t column) {
    // 128 - zero in each byte, which a nibble can be added to without a carry.
    Words shifts[kVectors];
    if constexpr (kHasNibbles) {
      FERRULE_UNROLLED(v, kVectors) {
        const int64_t at =
            panel_offset(column + v * kLanes, panels.blocks * kPanelWidth) + block * kPanelWidth;
        const Words zeros = panels.zeros != nullptr ? load_bytes(panels.zeros + at) : hn::Zero(kWords);
        shifts[v] = (splat_word(0x80) - zeros) * splat_word(0x01010101);
      }
    }
    const Words tops = splat_word(static_cast<int32_t>(0x80808080));
    const int64_t panel_stride = panels.steps * kPanelWidth;
    const int64_t end = std::min((block + 1) * panels.block_steps, panels.steps);
    for (int64_t step = block * panels.block_steps; step < end; ++step) {
      const int32_t* panel = panels.data + panel_offset(column, panel_stride) + step * kPanelWidth;
      Words lanes[kVectors];
      FERRULE_UNROLLED(v, kVectors) lanes[v] = load(panel + panel_offset(v * kLanes, panel_stride));
      if constexpr (kHasNibbles) {
        Words half[kVectors];
        FERRULE_UNROLLED(v, kVectors) half[v] = hn::Xor(nibbles<0>(lanes[v]) + shifts[v], tops);
        add_step<Dot>(sums, rows, 2 * step, half);
        FERRULE_UNROLLED(v, kVectors) half[v] = hn::Xor(nibbles<1>(lanes[v]) + shifts[v], tops);
        add_step<Dot>(sums, rows, 2 * step + 1, half);
      } else {
        add_step<Dot>(sums, rows, step, lanes);
      }
    }
  }

  template <int kRows, int kVectors>
  static void multiply(const Strip& strip, Range rows, int64_t column) {
    for (int64_t row = rows.begin; row < rows.end; row += kRows)
      multiply_tile<kRows, kVectors>(strip, row, column);
  }

  template <int kRows, int kVectors>
  static HWY_NOINLINE void multiply_tile(const Strip& strip, int64_t row, int64_t column) {
    const Panels panels = strip.panels;
    const std::byte* rows[kRows];
    FERRULE_UNROLLED(r, kRows) rows[r] = strip.rows + (row + r) * strip.row_bytes;
    Vec totals[kRows][kVectors];
    FERRULE_FOR_TILE(r, v) totals[r][v] = hn::Zero(kFloats);
    for (int64_t block = 0; block < panels.blocks; ++block) {
      Words sums[kRows][kVectors];
      FERRULE_FOR_TILE(r, v) sums[r][v] = hn::Zero(kWords);
      add_block(sums, rows, panels, block, column);
      FERRULE_UNROLLED(v, kVectors) {
        const Vec scale =
            load(panels.scales + panel_offset(column + v * kLanes, panels.blocks * kPanelWidth) +
                 block * kPanelWidth);
        FERRULE_UNROLLED(r, kRows)
        totals[r][v] = hn::MulAdd(hn::ConvertTo(kFloats, sums[r][v]), scale, totals[r][v]);
      }
    }
    float* to = static_cast<float*>(strip.sums) + row * strip.columns + column;
    FERRULE_FOR_TILE(r, v) store(totals[r][v], to + r * strip.columns + v * kLanes);
  }
};

/// With tiles of this height while they fit, then with lower ones.
template <class Tile, int kRows, int kVectors>
HWY_INLINE void cover_rows(const Strip& strip, int64_t row, int64_t column) {
  const int64_t end = strip.count - (strip.count - row) % kRows;
  if (row < end) Tile::template multiply<kRows, kVectors>(strip, {row, end}, column);
  if constexpr (kRows > 1) cover_rows<Tile, (kRows > 4 ? 4 : kRows / 2), kVectors>(strip, end, column);
}

template <class Tile, int kVectors = kTileVectors>
void cover(const Strip& strip, int64_t column = 0) {
  for (; column + kVectors * kLanes <= strip.columns; column += kVectors * kLanes)
    cover_rows<Tile, Tile::kHeight, kVectors>(strip, 0, column);
  if constexpr (kVectors * kLanes > kPanelWidth) cover<Tile, kVectors / 2>(strip, column);
}

template <class Dot>
void multiply_whole(const Strip& strip) {
  if constexpr (std::is_same_v<typename Dot::Sum, Words>) {
    if (strip.to_codes != nullptr) return cover<CodeTile<Dot>>(strip);
  }
  cover<WholeTile<Dot>>(strip);
}

template <class Dot>
void multiply_blocks(const Strip& strip) {
  if (strip.panels.has_nibbles) return cover<BlockTile<Dot, true>>(strip);
  cover<BlockTile<Dot, false>>(strip);
}

template <class Dot>
StripMultiplier multiplier_of(bool has_blocks) {
  return {has_blocks ? multiply_blocks<Dot> : multiply_whole<Dot>, Dot::kTakesSignedRows};
}

StripMultiplier find_for_integers(const Core& core, bool has_blocks) {
  using Best = std::conditional_t<kHasByteDots, NativeBytes, WidenedBytes>;
  if (core.sums_bytes) return multiplier_of<Best>(has_blocks);
  return multiplier_of<WidenedBytes>(has_blocks);
}

StripMultiplier find_for_bfloat16(const Core& core) {
  using Best = std::conditional_t<kHasBFloat16Dots, NativeBFloat16, WidenedBFloat16>;
  if (core.sums_bfloat16) return {multiply_whole<Best>, false};
  return {multiply_whole<WidenedBFloat16>, false};
}

template <bool kHasNibbles>
HWY_INLINE void expand_vector(const Panels& panels, int64_t column, int64_t first, int64_t depth, float* to) {
  constexpr int64_t kStepRows = kHasNibbles ? 8 : 4;
  const int32_t* panel = panels.data + panel_offset(column, panels.steps * kPanelWidth);
  const int64_t parameters = panel_offset(column, panels.blocks * kPanelWidth);
  const int64_t last = ceil_div(first + depth, kStepRows);
  for (int64_t step = first / kStepRows, block = step / panels.block_steps; step < last; ++block) {
    const int64_t at = parameters + block * kPanelWidth;
    const Words zero = panels.zeros != nullptr ? load_bytes(panels.zeros + at) : hn::Zero(kWords);
    const Vec scale = load(panels.scales + at);
    for (const int64_t end = std::min((block + 1) * panels.block_steps, last); step < end; ++step) {
      const Words lanes = load(panel + step * kPanelWidth);
      FERRULE_UNROLLED(row, kStepRows) {
        const int shift = static_cast<int>(row % 4 * 8 + row / 4 * 4);
        const Words code = kHasNibbles
                               ? hn::And(hn::ShiftRightSame(lanes, shift), splat_word(0xF))
                               : hn::ShiftRight<24>(hn::ShiftLeftSame(lanes, 24 - shift % 32 / 8 * 8));
        store(hn::ConvertTo(kFloats, code - zero) * scale, to + row * kPanelWidth);
      }
      to += kStepRows * kPanelWidth;
    }
  }
}

void expand_panels(const Panels& panels, int64_t columns, int64_t first, int64_t depth, float* to) {
  for (int64_t column = 0; column < round_up(columns, kPanelWidth); column += kLanes) {
    float* panel = to + panel_offset(column, round_up(depth, 8) * kPanelWidth);
    if (panels.has_nibbles) {
      expand_vector<true>(panels, column, first, depth, panel);
    } else {
      expand_vector<false>(panels, column, first, depth, panel);
    }
  }
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::narrow {

StripMultiplier bfloat16_multiplier(Isa isa, const Core& core) {
  return FERRULE_FOR_ISA(isa, find_for_bfloat16)(core);
}

StripMultiplier integer_multiplier(Isa isa, const Core& core, bool has_blocks) {
  return FERRULE_FOR_ISA(isa, find_for_integers)(core, has_blocks);
}

ExpandPanels panel_expander(Isa isa) { return FERRULE_FOR_ISA(isa, expand_panels); }

}  // namespace ferrule::cpu::narrow
#endif
