// Depthwise convolution: vectors run along the channels, and a tile is several positions of one line.
#include <algorithm>
#include <span>
#include <utility>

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

/// Adds a row of kTaps taps that slides by one tap from one position to the next. The row's weights stay in
/// registers, and each input is loaded once for all the positions that it reaches.
template <int kTaps>
struct SlidingTaps {
  static constexpr bool kIsPartial = false;

  template <int kCount, int kVectors>
  static HWY_INLINE void add(Vec (&sums)[kCount][kVectors], const float* x, int64_t /*position_stride*/,
                             const float* weights, const Region::Taps& taps, int64_t /*lanes*/) {
    Bundle<kTaps> row[kVectors];
    FERRULE_UNROLLED(v, kVectors) row[v] = load_bundle<kTaps>(weights + v * kLanes, taps.weight_stride);
    FERRULE_UNROLLED(i, kCount + kTaps - 1) FERRULE_UNROLLED(v, kVectors) {
      const Vec input = load(x + i * taps.x_stride + v * kLanes);
      FERRULE_UNROLLED(tap, kTaps) {
        if (tap <= i && i - tap < kCount) sums[i - tap][v] = hn::MulAdd(input, row[v][tap], sums[i - tap][v]);
      }
    }
  }
};

/// Computes kCount positions from `position`.
template <class Taps, int kCount, int kVectors = 1>
HWY_NOINLINE void convolve_tiles(const DepthwiseLine& line, int64_t position, Range channels) {
  const auto [depths, heights, widths] = line.taps;
  const int64_t position_stride = line.position_stride;
  const int64_t first = position * position_stride;
  for (int64_t channel = channels.begin; channel < channels.end; channel += kVectors * kLanes) {
    const int64_t lanes = channels.end - channel;
    Vec sums[kCount][kVectors];
    FERRULE_UNROLLED(v, kVectors) {
      const Vec bias = load_bias<Taps::kIsPartial>(line.sink, channel + v * kLanes, lanes);
      FERRULE_UNROLLED(i, kCount) sums[i][v] = bias;
    }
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

template <class Taps>
void convolve_in_tiles(const DepthwiseLine& line, Range positions, Range channels) {
  const auto [begin, end] = positions;
  // The last tile steps back to fit, and computes a few positions again.
  for (int64_t done = begin; done < end;) {
    if (end - done > kShortTile && end - begin >= kLongTile) {
      done = std::min(done + kLongTile, end);
      convolve_tiles<Taps, kLongTile>(line, done - kLongTile, channels);
    } else if (end - done > 1 && end - begin >= kShortTile) {
      done = std::min(done + kShortTile, end);
      convolve_tiles<Taps, kShortTile>(line, done - kShortTile, channels);
    } else {
      convolve_tiles<AnyTaps<Taps::kIsPartial>, 1>(line, done++, channels);
    }
  }
}

/// Takes short tiles of two vectors. The line has at least kShortTile positions.
template <class Taps>
void convolve_in_wide_tiles(const DepthwiseLine& line, Range positions, Range channels) {
  for (int64_t first = positions.begin; first < positions.end; first += kShortTile) {
    convolve_tiles<Taps, kShortTile, 2>(line, std::min(first, positions.end - kShortTile), channels);
  }
}

/// The fastest ways through whole vectors of channels.
struct Strips {
  DepthwiseStrip one_line;
  /// For two lines that are one tap apart, and so share most of their inputs. May be null.
  DepthwiseStrip two_lines = nullptr;
};

Strips choose_strips(const ConvPlan& plan, const DepthwiseLine& line, [[maybe_unused]] int64_t positions) {
  if constexpr (2 * kLanes == kPanelWidth) {
    // Positions this far apart fall in so few cache sets that a line is gone before its second half is read.
    constexpr int64_t kAliasedChannels = 256;
    if (plan.groups % kAliasedChannels == 0 && line.slides(3, 1) && positions >= kShortTile) {
      return {convolve_in_wide_tiles<SlidingTaps<3>>};
    }
  }
  if (const DepthwiseStrip stream = plan.find_stream(line, 1)) return {stream, plan.find_stream(line, 2)};
  if constexpr (kLanes > 1) {
    if (line.slides(3, 1)) return {convolve_in_tiles<SlidingTaps<3>>};
    if (line.slides(5, 1)) return {convolve_in_tiles<SlidingTaps<5>>};
    if (line.slides(7, 1)) return {convolve_in_tiles<SlidingTaps<7>>};
  }
  return {convolve_in_tiles<AnyTaps<false>>};
}

/// How many positions to take through all the channels at once. What one vector of channels brings into L1
/// must still be there for the next, and a stride with many factors of two leaves it few cache sets.
int64_t strip_length(int64_t channels) {
  constexpr int64_t kStripFloats = 1024;
  return std::clamp<int64_t>(kStripFloats / channels / kLongTile, channels % 128 == 0 ? 1 : 2, 8) * kLongTile;
}

/// Does one line or two, strip by strip. `whole_vectors` does them all at once, but not their last few
/// channels.
void convolve_lines(std::span<const DepthwiseLine> lines, DepthwiseStrip whole_vectors, int64_t count,
                    int64_t channels, int64_t strip) {
  const int64_t whole = channels & -kLanes;
  for (int64_t begin = 0; begin < count;) {
    const int64_t end = count - begin < strip + kLongTile ? count : begin + strip;
    if (whole > 0) whole_vectors(lines[0], {begin, end}, {0, whole});
    for (const DepthwiseLine& line : lines) {
      if (whole < channels) convolve_in_tiles<AnyTaps<true>>(line, {begin, end}, {whole, channels});
      finish_called(line.sink, begin, end - begin, channels);
    }
    begin = end;
  }
}

void convolve_region(const ConvPlan& plan, const StepCall& call, const Region& region, int64_t strip) {
  const Sink sink = plan.sink(call);
  DepthwiseLine line{nullptr,
                     region.line().strides.x,
                     call.operand<const float>(kWeights) + region.first_weight,
                     plan.taps * kPanelWidth,
                     {region.taps[0], region.taps[1], region.taps[2]},
                     sink};
  if (line.taps[1].count > 1 && line.taps[1].x_stride == line.position_stride)
    std::swap(line.taps[1], line.taps[2]);
  const Strips strips = choose_strips(plan, line, region.line().count);
  const bool pairs_lines = strips.two_lines != nullptr && region.loop_count > 1 &&
                           region.loops[1].strides.x == line.taps[1].x_stride;
  if (pairs_lines) line.next_line = region.loops[1].strides.y;

  DepthwiseLine lines[] = {line, line};
  size_t held = 0;
  // The lines that the second loop has yet to give: a pair never straddles its end.
  int64_t left = 0;
  region.for_each_line([&](const Offsets& at) {
    lines[held].x = call.operand<const float>(kInput) + at.x;
    lines[held++].sink = region.sink_of_line(sink, at);
    if (pairs_lines) {
      left = (left == 0 ? region.loops[1].count : left) - 1;
      if (held == 1 && left > 0) return;
    }
    convolve_lines({lines, held}, held == 2 ? strips.two_lines : strips.one_line, region.line().count,
                   plan.groups, strip);
    held = 0;
  });
}

bool convolve(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const ConvPlan*>(opaque);
  const int64_t strip = strip_length(plan.groups);
  plan.for_each_task(call, [&](const Band& band, int64_t /*share*/) {
    for_each_region(plan.geometry, band,
                    [&](const Region& region) { convolve_region(plan, call, region, strip); });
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
