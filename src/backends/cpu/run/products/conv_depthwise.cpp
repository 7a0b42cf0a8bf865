// Depthwise convolution: vectors run along the channels, and a tile is several positions of one line.
#include <algorithm>

#include "backends/cpu/run/products/conv.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/products/conv_depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

constexpr int kLongTile = 8;
constexpr int kShortTile = 4;

struct Line {
  const Region& region;
  const float* x;
  /// Of the region's first tap.
  const float* weights;
  int64_t panel_stride;
  Sink sink;
};

/// Adds a row of any taps, with a load for each product.
template <bool kPartial>
struct AnyTaps {
  static constexpr bool kIsPartial = kPartial;

  template <int kCount>
  static HWY_INLINE void add(Vec (&sums)[kCount][1], const float* x, int64_t position_stride,
                             const float* weights, const Region::Taps& taps, int64_t lanes) {
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      const Vec weight = load(weights + tap * taps.weight_stride);
      const float* first = x + tap * taps.x_stride;
      FERRULE_UNROLLED(i, kCount) {
        sums[i][0] = hn::MulAdd(load_lanes<kPartial>(first + i * position_stride, lanes), weight, sums[i][0]);
      }
    }
  }
};

/// Adds a row of kTaps taps that slides kStride taps from one position to the next. The row's weights stay in
/// registers, and each input is loaded once for all the positions that it reaches.
template <int kTaps, int kStride>
struct SlidingTaps {
  static constexpr bool kIsPartial = false;

  template <int kCount>
  static HWY_INLINE void add(Vec (&sums)[kCount][1], const float* x, int64_t /*position_stride*/,
                             const float* weights, const Region::Taps& taps, int64_t /*lanes*/) {
    Vec row[kTaps];
    FERRULE_UNROLLED(tap, kTaps) row[tap] = load(weights + tap * taps.weight_stride);
    HWY_UNROLL(32)
    for (int64_t i = 0; i < (kCount - 1) * kStride + kTaps; ++i) {
      const Vec input = load(x + i * taps.x_stride);
      FERRULE_UNROLLED(tap, kTaps) {
        const int64_t position = (i - tap) / kStride;
        if (tap > i || (i - tap) % kStride != 0 || position >= kCount) continue;
        sums[position][0] = hn::MulAdd(input, row[tap], sums[position][0]);
      }
    }
  }
};

/// Computes kCount positions from `position`, for the channels from `begin` to `end`.
template <class Taps, int kCount>
HWY_NOINLINE void convolve_tiles(const Line& line, int64_t position, int64_t begin, int64_t end) {
  const auto [depths, heights, widths] = line.region.taps;
  const int64_t position_stride = line.region.line().strides.x;
  const int64_t first = position * position_stride;
  for (int64_t channel = begin; channel < end; channel += kLanes) {
    const int64_t lanes = end - channel;
    const Vec bias = line.sink.bias != nullptr ? load_lanes<Taps::kIsPartial>(line.sink.bias + channel, lanes)
                                               : hn::Zero(kFloats);
    Vec sums[kCount][1];
    FERRULE_UNROLLED(i, kCount) sums[i][0] = bias;
    const float* weights = line.weights + panel_offset(channel, line.panel_stride);
    for (int64_t d = 0; d < depths.count; ++d) {
      for (int64_t h = 0; h < heights.count; ++h) {
        Taps::add(sums, line.x + (first + channel + d * depths.x_stride + h * heights.x_stride),
                  position_stride, weights + (d * depths.weight_stride + h * heights.weight_stride), widths,
                  lanes);
      }
    }
    finish_tile<Taps::kIsPartial>(sums, line.sink, position, channel, lanes);
  }
}

template <class Taps, int kCount>
HWY_INLINE void convolve_positions(const Line& line, int64_t position, int64_t channels) {
  const int64_t whole = channels & -kLanes;
  if (whole > 0) convolve_tiles<Taps, kCount>(line, position, 0, whole);
  if (whole < channels) convolve_tiles<AnyTaps<true>, kCount>(line, position, whole, channels);
}

template <class Taps>
void convolve_line(const Line& line, int64_t channels) {
  constexpr int64_t kStripFloats = 1024;
  const int64_t count = line.region.line().count;
  int64_t activated = 0;
  for (int64_t done = 0; done < count;) {
    // The last tile steps back to fit, and computes a few positions again.
    const int64_t left = count - done;
    const int64_t room = count - activated;
    if (left > kShortTile && room >= kLongTile) {
      done = std::min(done + kLongTile, count);
      convolve_positions<Taps, kLongTile>(line, done - kLongTile, channels);
    } else if (left > 1 && room >= kShortTile) {
      done = std::min(done + kShortTile, count);
      convolve_positions<Taps, kShortTile>(line, done - kShortTile, channels);
    } else {
      convolve_positions<AnyTaps<false>, 1>(line, done++, channels);
    }
    if (done == count || (count - done >= kLongTile && (done - activated) * channels >= kStripFloats)) {
      finish_called(line.sink, activated, done - activated, channels);
      activated = done;
    }
  }
}

auto line_function(const Region& region) {
  const Region::Taps& widths = region.taps[kWindowAxes - 1];
  const auto slides = [&](int64_t taps, int64_t stride) {
    return kLanes > 1 && widths.count == taps && region.line().strides.x == stride * widths.x_stride;
  };
  if (slides(3, 1)) return convolve_line<SlidingTaps<3, 1>>;
  if (slides(3, 2)) return convolve_line<SlidingTaps<3, 2>>;
  if (slides(5, 1)) return convolve_line<SlidingTaps<5, 1>>;
  return convolve_line<AnyTaps<false>>;
}

bool convolve(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const ConvPlan*>(opaque);
  const Sink sink = plan.sink(call);
  plan.for_each_task(call, [&](const Band& band, int64_t /*share*/) {
    for_each_region(plan.geometry, band, [&](const Region& region) {
      const auto run = line_function(region);
      region.for_each_line([&](const Offsets& at) {
        run({region, call.operand<const float>(kInput) + at.x,
             call.operand<const float>(kWeights) + region.first_weight, plan.taps * kPanelWidth,
             region.sink_of_line(sink, at)},
            plan.groups);
      });
    });
  });
  return true;
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

Execute depthwise_convolution(Isa isa) { return FERRULE_FOR_ISA(isa, convolve); }

}  // namespace ferrule::cpu
#endif
