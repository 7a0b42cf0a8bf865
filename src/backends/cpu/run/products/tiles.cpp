#include "backends/cpu/run/products/tiles.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/products/tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

/// The usual tile is kTileRows by this many vectors.
constexpr int kTileVectors = kHas32Registers ? 4 : 2;
constexpr int kWidestTile = 8;

/// The most rows of a tile that is `vectors` wide.
constexpr int tallest(int vectors) {
  if (vectors == kWidestTile) return 1;
  if (vectors < kTileVectors) return 8;
  return kTileRows * kTileVectors / vectors;
}

alignas(kAlignment) constexpr float kNoBias[kWidestTile * kLanes] = {};

/// Adds term `k` of each row of a, times the row of the panels at b.
template <int kRows, int kVectors>
HWY_INLINE void add_term(Vec (&sums)[kRows][kVectors], const float* const (&a)[kRows], int64_t k,
                         const float* b, int64_t panel_stride) {
  // The shorter side stays in registers while the longer one passes through.
  if constexpr (kRows >= kVectors) {
    Vec weights[kVectors];
    FERRULE_UNROLLED(v, kVectors) weights[v] = load(b + panel_offset(v * kLanes, panel_stride));
    FERRULE_UNROLLED(r, kRows) {
      const Vec x = splat(a[r][k]);
      FERRULE_UNROLLED(v, kVectors) sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
    }
  } else {
    Vec x[kRows];
    FERRULE_UNROLLED(r, kRows) x[r] = splat(a[r][k]);
    FERRULE_UNROLLED(v, kVectors) {
      const Vec weight = load(b + panel_offset(v * kLanes, panel_stride));
      FERRULE_UNROLLED(r, kRows) sums[r][v] = hn::MulAdd(x[r], weight, sums[r][v]);
    }
  }
}

/// Finishes one vector in each of kRows rows, whose sums are `stride` apart and lack the bias.
template <int kRows>
HWY_INLINE void finish_spilled(const Sink& sink, const float* sums, int64_t stride, int64_t row,
                               int64_t column, int64_t lanes) {
  const Vec bias = load_bias<true>(sink, column, lanes);
  Vec tile[kRows][1];
  FERRULE_UNROLLED(r, kRows) tile[r][0] = hn::Add(load(sums + r * stride), bias);
  if (lanes == kLanes) {
    finish_tile<false>(tile, sink, row, column, lanes);
  } else {
    finish_tile<true>(tile, sink, row, column, lanes);
  }
}

/// Finishes a tile that reaches past the last column. One copy serves every shape of tile.
HWY_NOINLINE void finish_ragged(const Product& product, const float* sums, int64_t row, int rows,
                                int64_t column, int vectors) {
  const int64_t stride = vectors * kLanes;
  for (int v = 0; v < vectors; ++v, column += kLanes, sums += kLanes) {
    const int64_t lanes = std::min(kLanes, product.columns - column);
    for (int r = 0; r < rows;) {
      if (rows - r >= 4) {
        finish_spilled<4>(product.sink, sums + r * stride, stride, row + r, column, lanes);
        r += 4;
      } else if (rows - r >= 2) {
        finish_spilled<2>(product.sink, sums + r * stride, stride, row + r, column, lanes);
        r += 2;
      } else {
        finish_spilled<1>(product.sink, sums + r * stride, stride, row + r, column, lanes);
        r += 1;
      }
    }
  }
}

/// Adds every run to the tile whose first row is at `rows`. The terms take turns among the `sums`.
template <int kTurns, int kRows, int kVectors>
HWY_INLINE void add_runs(Vec (&sums)[kTurns][kRows][kVectors], const Product& product, const float* rows,
                         const float* panels, uintptr_t& ahead) {
  const int64_t panel_stride = product.panel_stride;
  const float* a[kRows];
  FERRULE_UNROLLED(r, kRows) a[r] = rows + r * product.a_stride;
  for (const Run& run : product.runs) {
    const float* b = panels + run.b;
    int64_t k = run.a;
    const int64_t end = k + run.depth;
    constexpr int64_t kPanels = ceil_div(kVectors * kLanes, kPanelWidth);
    if constexpr (kPanels > 4) {
      // The core's own prefetcher keeps up with four streams, and not with more.
      constexpr uintptr_t kBytesAhead = 32 * kPanelRowBytes;
      for (const int64_t stop = product.has_distant_panels ? end : k; k < stop; ++k, b += kPanelWidth) {
        FERRULE_UNROLLED(panel, kPanels)
        prefetch(reinterpret_cast<uintptr_t>(b + panel * panel_stride) + kBytesAhead);
        add_term(sums[0], a, k, b, panel_stride);
      }
    }
    if constexpr (kTurns > 1) {
      for (; k + kTurns <= end; k += kTurns, b += kTurns * kPanelWidth) {
        FERRULE_UNROLLED(turn, kTurns)
        add_term(sums[turn], a, k + turn, b + turn * kPanelWidth, panel_stride);
      }
    }
    if constexpr (kRows >= 4 && kTurns == 1 && kLanes > 1) {
      const int64_t terms = product.lookahead.terms_per_line;
      while (terms <= end - k) {
        product.lookahead.fetch<kPanels>(ahead);
        ahead += product.lookahead.bytes_per_line;
        for (const int64_t stop = k + terms; k < stop; k = hidden(k + 1), b += kPanelWidth) {
          add_term(sums[0], a, k, b, panel_stride);
        }
      }
    }
    // Not unrolled: GCC then spills sums, and the loop's own instructions hide behind the multiplications.
    for (; k < end; k = hidden(k + 1), b += kPanelWidth) add_term(sums[0], a, k, b, panel_stride);
  }
}

/// Computes the tiles at `column` from `row` down to `end`.
template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const Product& product, int64_t row, int64_t end, int64_t column) {
  // It takes eight independent sums to hide the latency of a multiply-add, so a small tile keeps several
  // sets.
  constexpr int kTurns = std::clamp(12 / (kRows * kVectors), 1, 4);
  const int64_t offset = panel_offset(column, product.panel_stride);
  const bool ragged = kLanes > 1 && column + kVectors * kLanes > product.columns;
  const float* bias = product.sink.bias == nullptr || ragged ? kNoBias : product.sink.bias + column;
  uintptr_t ahead = product.lookahead.at(row, column);
  for (; row < end; row += kRows) {
    Vec sums[kTurns][kRows][kVectors];
    FERRULE_UNROLLED(turn, kTurns) {
      FERRULE_FOR_TILE(r, v) sums[turn][r][v] = turn == 0 ? load(bias + v * kLanes) : hn::Zero(kFloats);
    }
    add_runs(sums, product, product.a + row * product.a_stride, product.panels + offset, ahead);
    FERRULE_UNROLLED(turn, kTurns - 1) {
      FERRULE_FOR_TILE(r, v) sums[0][r][v] = hn::Add(sums[0][r][v], sums[turn + 1][r][v]);
    }
    if (ragged) {
      HWY_ALIGN float spilled[kRows * kVectors * kLanes];
      FERRULE_FOR_TILE(r, v) store(sums[0][r][v], spilled + (r * kVectors + v) * kLanes);
      finish_ragged(product, spilled, row, kRows, column, kVectors);
    } else {
      finish_tile<false>(sums[0], product.sink, row, column, kLanes);
    }
  }
}

#if HWY_TARGET == HWY_AVX3
constexpr int kFoldedRows = 8;
constexpr int64_t kHalf = kLanes / 2;

/// Lanes of `low` and then `high`, from lane `first` on, `step` apart in the even lanes and `odd` further in
/// the odd.
HWY_INLINE Vec pick_lanes(Vec low, Vec high, int first, int step, int odd) {
  alignas(kAlignment) int32_t lanes[kLanes];
  FERRULE_UNROLLED(i, kLanes) lanes[i] = static_cast<int32_t>(first + i / 2 * step + i % 2 * odd);
  return {_mm512_permutex2var_ps(low.raw, _mm512_load_si512(lanes), high.raw)};
}

/// Columns that would leave half a vector idle. A vector holds half as many, with two terms for each.
template <int kHalves>
HWY_NOINLINE void multiply_folded(const Product& product, int64_t begin, int64_t end, int64_t column) {
  constexpr int kPanels = (kHalves + 1) / 2;
  const int64_t panel_stride = product.panel_stride;
  for (int64_t done = begin; done < end; done += kFoldedRows) {
    // The last tile steps back to fit, and drops the rows that it repeats.
    const int64_t row = std::min(done, end - kFoldedRows);
    const float* a[kFoldedRows];
    FERRULE_UNROLLED(r, kFoldedRows) a[r] = product.a + (row + r) * product.a_stride;
    Vec sums[kFoldedRows][kHalves];
    FERRULE_UNROLLED(r, kFoldedRows) FERRULE_UNROLLED(h, kHalves) sums[r][h] = hn::Zero(kFloats);
    const auto add_terms = [&](const float* b, int64_t k, auto is_pair) HWY_ATTR
        __attribute__((always_inline)) {
      Vec weights[kHalves];
      FERRULE_UNROLLED(h, kHalves) {
        const float* first = b + h / 2 * panel_stride;
        weights[h] = pick_lanes(load(first), is_pair ? load(first + kPanelWidth) : hn::Zero(kFloats),
                                static_cast<int>(h % 2 * kHalf), 1, kLanes);
      }
      FERRULE_UNROLLED(r, kFoldedRows) {
        uint64_t pair = 0;
        std::memcpy(&pair, a[r] + k, is_pair ? sizeof(pair) : sizeof(float));
        const Vec x = hn::BitCast(kFloats, hn::Set(hn::Repartition<uint64_t, Floats>(), pair));
        FERRULE_UNROLLED(h, kHalves) sums[r][h] = hn::MulAdd(x, weights[h], sums[r][h]);
      }
    };
    for (const Run& run : product.runs) {
      const float* b = product.panels + panel_offset(column, panel_stride) + run.b;
      int64_t k = run.a;
      for (; k + 1 < run.a + run.depth; k = hidden(k + 2), b += 2 * kPanelWidth)
        add_terms(b, k, std::true_type());
      if (k < run.a + run.depth) add_terms(b, k, std::false_type());
    }
    HWY_ALIGN float spilled[kFoldedRows * kPanels * kLanes];
    FERRULE_UNROLLED(r, kFoldedRows) FERRULE_UNROLLED(p, kPanels) {
      const Vec low = sums[r][2 * p];
      const Vec high = sums[r][std::min<int64_t>(2 * p + 1, kHalves - 1)];
      store(pick_lanes(low, high, 0, 4, 2) + pick_lanes(low, high, 1, 4, 2),
            spilled + (r * kPanels + p) * kLanes);
    }
    const int64_t repeated = done - row;
    finish_ragged(product, spilled + repeated * kPanels * kLanes, done,
                  kFoldedRows - static_cast<int>(repeated), column, kPanels);
  }
}
#endif

/// Takes the last columns, if they are about kVectors vectors and gain by it.
template <int kVectors>
HWY_INLINE bool try_folding([[maybe_unused]] const Product& product, [[maybe_unused]] int64_t row,
                            [[maybe_unused]] int64_t rows, [[maybe_unused]] int64_t column) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kVectors <= 2) {
    constexpr int64_t kFewestTerms = 24;
    if (ceil_div(product.columns - column, kHalf) == 2 * kVectors - 1 && rows >= kFoldedRows &&
        product.depth >= kFewestTerms) {
      multiply_folded<2 * kVectors - 1>(product, row, row + rows, column);
      return true;
    }
  }
#endif
  return false;
}

template <int kVectors, int... kLessOne>
constexpr auto tiles_by_height(std::integer_sequence<int, kLessOne...> /*heights*/) {
  return std::array{&multiply_tiles<kLessOne + 1, kVectors>...};
}

/// Covers `rows` rows from `column` on: with tiles of this width while they fit, then with narrower ones.
template <int kVectors>
HWY_INLINE void multiply_strip(const Product& product, int64_t row, int64_t rows, int64_t column) {
  constexpr int kTallest = tallest(kVectors);
  static constexpr auto kTiles = tiles_by_height<kVectors>(std::make_integer_sequence<int, kTallest>());
  if (try_folding<kVectors>(product, row, rows, column)) return;
  // Tiles wider than the usual one are for products with too few rows to fill that.
  if (kVectors <= kTileVectors || rows <= kTallest) {
    // A remainder of a few rows would make a slow tile, so it shares rows with the tile before.
    int64_t rest = rows % kTallest;
    if (rest > 0 && rest < 4 && rows > kTallest) rest += kTallest;
    const int64_t last = rest > kTallest ? rest / 2 : rest;
    const int64_t end = row + rows;
    for (; column + (kVectors - 1) * kLanes < product.columns; column += kVectors * kLanes) {
      if (rest < rows) multiply_tiles<kTallest, kVectors>(product, row, end - rest, column);
      if (last < rest) kTiles[static_cast<size_t>(rest - last - 1)](product, end - rest, end - last, column);
      if (last > 0) kTiles[static_cast<size_t>(last - 1)](product, end - last, end, column);
    }
  }
  if constexpr (kVectors > 1) {
    if (column < product.columns) multiply_strip<kVectors / 2>(product, row, rows, column);
  }
}

/// With very few columns most lanes of a tile would idle, so vectors run along the terms instead.
constexpr int64_t kMostDotColumns = kLanes / 4;
constexpr int64_t kMostDotWeights = 2048;
constexpr int kDotRows = 8;

bool suits_dot_products(const Product& product) {
  // It takes some rows to repay gathering the weights, and long runs to repay adding up the lanes.
  return product.columns <= kMostDotColumns && product.rows >= kDotRows && !product.runs.empty() &&
         product.runs[0].depth >= 2 * kLanes && product.depth * product.columns <= kMostDotWeights;
}

/// The products of kDotRows rows with one column, whose weights are consecutive. The lanes are yet to be
/// added.
HWY_INLINE Bundle<kDotRows> dot_rows(const Product& product, const float* rows, const float* weights) {
  const int64_t stride = product.a_stride;
  Bundle<kDotRows> sums(0.0F);
  for (const Run& run : product.runs) {
    int64_t k = 0;
    for (; k + kLanes <= run.depth; k += kLanes) {
      sums = mul_add(load_bundle<kDotRows>(rows + run.a + k, stride), load(weights + k), sums);
    }
    if (const int64_t lanes = run.depth - k; lanes > 0) {
      const Vec weight = load_first(weights + k, lanes);
      FERRULE_UNROLLED(r, kDotRows) {
        sums[r] = hn::MulAdd(load_first(rows + run.a + k + r * stride, lanes), weight, sums[r]);
      }
    }
    weights += run.depth;
  }
  return sums;
}

HWY_NOINLINE void multiply_by_dot_products(const Product& product) {
  HWY_ALIGN float weights[kMostDotWeights];
  float* next = weights;
  for (int64_t column = 0; column < product.columns; ++column) {
    for (const Run& run : product.runs) {
      for (int64_t k = 0; k < run.depth; ++k) *next++ = product.panels[run.b + k * kPanelWidth + column];
    }
  }
  for (int64_t done = 0; done < product.rows; done += kDotRows) {
    // The last group steps back to fit, and drops the rows that it repeats.
    const int64_t row = std::min(done, product.rows - kDotRows);
    Bundle<kDotRows> results(0.0F);
    for (int64_t column = product.columns; column-- > 0;) {
      const auto sums =
          dot_rows(product, product.a + row * product.a_stride, weights + column * product.depth);
      const auto lanes = hn::FirstN(kFloats, static_cast<size_t>(column + 1));
      FERRULE_UNROLLED(r, kDotRows)
      results[r] = hn::IfThenElse(lanes, hn::SumOfLanes(kFloats, sums[r]), results[r]);
    }
    HWY_ALIGN float spilled[kDotRows * kLanes];
    store_bundle(results, spilled);
    const int64_t repeated = done - row;
    finish_ragged(product, spilled + repeated * kLanes, done, kDotRows - static_cast<int>(repeated), 0, 1);
  }
  finish_called(product.sink, 0, product.rows, product.columns);
}

/// Asks for the places that some rows will be written to, and for what is added there.
HWY_NOINLINE void fetch_results(const Product& product, int64_t row, int64_t rows) {
  const auto fetch = [&](const float* data, int64_t stride) {
    for (int64_t r = row; data != nullptr && r < row + rows; ++r) {
      for (int64_t column = 0; column < product.columns; column += kPanelWidth)
        prefetch(reinterpret_cast<uintptr_t>(data + r * stride + column));
    }
  };
  fetch(product.sink.y, product.sink.y_stride);
  fetch(product.sink.before, product.sink.before_stride);
  fetch(product.sink.after, product.sink.after_stride);
}

/// A strip of rows stays in L1 while the panels pass, and its results until they are activated.
void multiply(const Product& product) {
  if (suits_dot_products(product)) return multiply_by_dot_products(product);
  constexpr int64_t kStripFloats = 4096;
  const int64_t height = product.columns > (kTileVectors - 1) * kLanes ? kTileRows : tallest(1);
  const int64_t row_floats = product.depth + product.columns;
  int64_t strip = product.rows;
  if (strip > height && strip * row_floats > kStripFloats) {
    strip = std::max<int64_t>(kStripFloats / (height * row_floats), 1) * height;
  }
  for (int64_t row = 0; row < product.rows;) {
    const int64_t rows = product.rows - row < strip + 4 ? product.rows - row : strip;
    if (product.has_distant_rows) fetch_results(product, row, rows);
    multiply_strip<kWidestTile>(product, row, rows, 0);
    finish_called(product.sink, row, rows, product.columns);
    row += rows;
  }
}

constexpr Multiplier kMultiplier{multiply, std::max(kPanelWidth, kTileVectors* kLanes), kLanes};

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

Lookahead Lookahead::over_panels(const void* panels, int64_t panel_stride, int64_t depth, int64_t rows) {
  // Rounded down far enough that a run's remainder, which fetches nothing, leaves no gap.
  const int64_t terms = std::clamp<int64_t>(rows * 7 / (8 * kTileRows), 2, 64);
  return {reinterpret_cast<uintptr_t>(panels), static_cast<uintptr_t>(depth * kPanelRowBytes / rows),
          static_cast<uintptr_t>(panel_stride) * sizeof(float), kPanelRowBytes, terms};
}

Lookahead Lookahead::over_rows(const float* rows, int64_t stride, int64_t columns) {
  const uintptr_t row_bytes = static_cast<uintptr_t>(stride) * sizeof(float);
  const int64_t panels = ceil_div(columns, kPanelWidth);
  return {reinterpret_cast<uintptr_t>(rows) + static_cast<uintptr_t>(2 * kTileRows) * row_bytes, row_bytes,
          kPanelRowBytes, static_cast<uintptr_t>(panels * kPanelRowBytes), panels * kPanelWidth / kTileRows};
}

int64_t Multiplier::block_columns(int64_t depth, const Core& core) const {
  // Any more, and a strip's results would leave L1 before they are activated.
  constexpr int64_t kMostColumns = 512;
  const int64_t fitting = block_floats(core) / std::max<int64_t>(depth, 1);
  return std::clamp(fitting / tile_columns * tile_columns, tile_columns, kMostColumns);
}

int64_t Multiplier::cycles(int64_t rows, int64_t depth, int64_t columns) const {
  // Reading the panels takes about as long as three rows, and storing a sum as long as four terms.
  return saturating_mul(saturating_mul(rows + 3, depth + 4), round_up(columns, kPanelWidth)) / (2 * lanes);
}

const Multiplier& multiplier_for(Isa isa) { return FERRULE_FOR_ISA(isa, kMultiplier); }

}  // namespace ferrule::cpu
#endif
