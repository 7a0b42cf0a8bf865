#include "backends/cpu/run/winograd/transforms.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/winograd/transforms.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

using winograd::OutputTile;
using winograd::Points;
using winograd::Transforms;

HWY_INLINE Vec plus_times(Vec sum, Vec x, float factor) { return hn::MulAdd(x, splat(factor), sum); }

/// An axis that is not transformed.
struct One {
  static constexpr int kTile = 1, kTaps = 1, kPoints = 1;
  static HWY_INLINE Bundle<1> inputs(const Bundle<1>& d) { return d; }
  static HWY_INLINE Bundle<1> weights(const Bundle<1>& g) { return g; }
  static HWY_INLINE Bundle<1> sums(const Bundle<1>& m) { return m; }
};

/// F(2, 3), at the points 0, 1, -1 and infinity.
struct Two {
  static constexpr int kTile = 2, kTaps = 3, kPoints = 4;

  static HWY_INLINE Bundle<kPoints> inputs(const Bundle<kPoints>& d) {
    Bundle<kPoints> result;
    result[0] = d[0] - d[2];
    result[1] = d[2] + d[1];
    result[2] = d[2] - d[1];
    result[3] = d[3] - d[1];
    return result;
  }

  static HWY_INLINE Bundle<kPoints> weights(const Bundle<kTaps>& g) {
    Bundle<kPoints> result;
    result[0] = g[0];
    result[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
    result[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
    result[3] = g[2];
    return result;
  }

  static HWY_INLINE Bundle<kTile> sums(const Bundle<kPoints>& m) {
    Bundle<kTile> y;
    y[0] = m[1] + m[2] + m[0];
    y[1] = m[1] - m[2] + m[3];
    return y;
  }
};

/// F(4, 3), at the points 0, kNear, -kNear, kFar, -kFar and infinity. These err less than the usual 1 and 2.
struct Four {
  static constexpr int kTile = 4, kTaps = 3, kPoints = 6;
  static constexpr float kNear = 0.625F;
  static constexpr float kFar = 1.5F;
  static constexpr float kNear2 = kNear * kNear;
  static constexpr float kFar2 = kFar * kFar;

  /// For each point, the inputs weighted by the polynomial whose roots are the other points.
  static HWY_INLINE Bundle<kPoints> inputs(const Bundle<kPoints>& d) {
    Bundle<kPoints> result;
    FERRULE_UNROLLED(end, 2) {
      result[5 * end] =
          plus_times(plus_times(d[4 + end], d[2 + end], -kNear2 - kFar2), d[end], kNear2 * kFar2);
    }
    FERRULE_UNROLLED(pair, 2) {
      const float point = pair == 0 ? kNear : kFar;
      const float other2 = pair == 0 ? kFar2 : kNear2;
      const Vec even = plus_times(d[4], d[2], -other2);
      const Vec odd = plus_times(d[3], d[1], -other2);
      result[1 + 2 * pair] = plus_times(even, odd, point);
      result[2 + 2 * pair] = plus_times(even, odd, -point);
    }
    return result;
  }

  /// The taps as a polynomial at each point, over that same polynomial there.
  static HWY_INLINE Bundle<kPoints> weights(const Bundle<kTaps>& g) {
    Bundle<kPoints> result;
    result[0] = g[0] / splat(kNear2 * kFar2);
    result[5] = g[2];
    FERRULE_UNROLLED(pair, 2) {
      const float point = pair == 0 ? kNear : kFar;
      const Vec factor = splat(1 / (2 * point * point * (pair == 0 ? kNear2 - kFar2 : kFar2 - kNear2)));
      const Vec even = plus_times(g[0], g[2], point * point);
      result[1 + 2 * pair] = plus_times(even, g[1], point) * factor;
      result[2 + 2 * pair] = plus_times(even, g[1], -point) * factor;
    }
    return result;
  }

  static HWY_INLINE Bundle<kTile> sums(const Bundle<kPoints>& m) {
    const Vec near_even = m[1] + m[2];
    const Vec near_odd = m[1] - m[2];
    const Vec far_even = m[3] + m[4];
    const Vec far_odd = m[3] - m[4];
    Bundle<kTile> y;
    y[0] = m[0] + near_even + far_even;
    y[1] = plus_times(near_odd * splat(kNear), far_odd, kFar);
    y[2] = plus_times(near_even * splat(kNear2), far_even, kFar2);
    y[3] = plus_times(plus_times(m[5], near_odd, kNear * kNear2), far_odd, kFar * kFar2);
    return y;
  }
};

template <class Down, class Across>
struct TileTransforms {
  template <bool kPartial>
  static HWY_INLINE void of_input_vector(const float* const* inputs, int64_t channel, int64_t lanes,
                                         float* to, int64_t stride) {
    Bundle<Across::kPoints> lines[Down::kPoints];
    FERRULE_UNROLLED(j, Across::kPoints) {
      Bundle<Down::kPoints> column;
      FERRULE_UNROLLED(i, Down::kPoints) {
        column[i] = load_lanes<kPartial>(inputs[i * Across::kPoints + j] + channel, lanes);
      }
      column = Down::inputs(column);
      FERRULE_UNROLLED(i, Down::kPoints) lines[i][j] = column[i];
    }
    FERRULE_UNROLLED(i, Down::kPoints) {
      store_bundle(Across::inputs(lines[i]), to + i * Across::kPoints * stride + channel, stride);
    }
  }

  static void of_inputs(const float* const* inputs, int64_t channels, const Points& to) {
    const auto [data, stride] = to;
    int64_t channel = 0;
    for (; channel + kLanes <= channels; channel += kLanes)
      of_input_vector<false>(inputs, channel, kLanes, data, stride);
    if (channel < channels) of_input_vector<true>(inputs, channel, channels - channel, data, stride);
  }

  static void of_weights(const float* const* taps, int64_t count, const Points& to) {
    for (int64_t at = 0; at < count; at += kLanes) {
      Bundle<Across::kTaps> lines[Down::kPoints];
      FERRULE_UNROLLED(j, Across::kTaps) {
        Bundle<Down::kTaps> column;
        FERRULE_UNROLLED(i, Down::kTaps) {
          const float* tap = taps[i * Across::kTaps + j];
          column[i] = tap != nullptr ? load(tap + at) : hn::Zero(kFloats);
        }
        const auto spread = Down::weights(column);
        FERRULE_UNROLLED(i, Down::kPoints) lines[i][j] = spread[i];
      }
      for (int64_t i = 0; i < Down::kPoints; ++i)
        store_bundle(Across::weights(lines[i]), to.data + i * Across::kPoints * to.stride + at, to.stride);
    }
  }

  /// Gives the sum of the results' magnitudes.
  static HWY_INLINE Vec gather(const float* sums, int64_t stride, Vec bias,
                               Vec (&tile)[Down::kTile][Across::kTile]) {
    Bundle<Across::kPoints> lines[Down::kTile];
    FERRULE_UNROLLED(j, Across::kPoints) {
      const auto column = Down::sums(load_bundle<Down::kPoints>(sums + j * stride, Across::kPoints * stride));
      FERRULE_UNROLLED(i, Down::kTile) lines[i][j] = column[i];
    }
    Bundle<Across::kTile> total(0.0F);
    FERRULE_UNROLLED(i, Down::kTile) {
      const auto line = Across::sums(lines[i]);
      total = total + magnitude(line);
      FERRULE_UNROLLED(j, Across::kTile) tile[i][j] = line[j] + bias;
    }
    FERRULE_UNROLLED(j, Across::kTile - 1) total[0] = total[0] + total[j + 1];
    return total[0];
  }

  static bool of_sums(const Points& sums, const OutputTile& tile) {
    // Past any ordinary activation, and under the values that stand for infinity in a mask.
    constexpr float kLargestSafe = 0x1p18F;
    Sink lines[Down::kTile];
    for (int64_t i = 0; i < tile.height; ++i) {
      lines[i] = tile.sink;
      lines[i].move(i * tile.y_line, i * tile.before_line, i * tile.after_line);
    }
    auto is_safe = hn::FirstN(kFloats, kLanes);
    for (int64_t channel = 0; channel < tile.channels; channel += kLanes) {
      const int64_t lanes = std::min(kLanes, tile.channels - channel);
      Vec results[Down::kTile][Across::kTile];
      const Vec total =
          gather(sums.data + channel, sums.stride, load_bias<true>(tile.sink, channel, lanes), results);
      is_safe = hn::And(is_safe, total < splat(kLargestSafe));
      for (int64_t i = 0; i < tile.height; ++i) {
        if (lanes == kLanes && tile.width == Across::kTile) {
          Vec line[Across::kTile][1];
          FERRULE_UNROLLED(j, Across::kTile) line[j][0] = results[i][j];
          finish_tile<false>(line, lines[i], 0, channel, kLanes);
          continue;
        }
        for (int64_t j = 0; j < tile.width; ++j) {
          Vec one[1][1] = {{results[i][j]}};
          finish_tile<true>(one, lines[i], j, channel, lanes);
        }
      }
    }
    for (int64_t i = 0; i < tile.height; ++i) finish_called(lines[i], 0, tile.width, tile.channels);
    return hn::AllTrue(kFloats, is_safe);
  }

  static constexpr Transforms kAll{of_inputs, of_weights, of_sums};
};

Transforms find_transforms(TileForm form) {
  if (form == TileForm::k4x4) return TileTransforms<Four, Four>::kAll;
  return form == TileForm::k2x2 ? TileTransforms<Two, Two>::kAll : TileTransforms<One, Four>::kAll;
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::winograd {

Transforms transforms_for(Isa isa, TileForm form) { return FERRULE_FOR_ISA(isa, find_transforms)(form); }

}  // namespace ferrule::cpu::winograd
#endif
