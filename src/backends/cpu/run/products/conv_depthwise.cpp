// Depthwise convolution with any windows: vectors run along the channels, and a tile is several positions of
// one line of a region.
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
  const float* x;
  int64_t position_stride;
  /// Of the first tap.
  const float* weights;
  int64_t panel_stride;
  Region::Taps taps[kWindowAxes];
  Sink sink;
};

/// Computes kCount positions from `position`.
template <bool kPartial, int kCount>
HWY_NOINLINE void convolve_tiles(const Line& line, int64_t position, Range channels) {
  const auto [depths, heights, widths] = line.taps;
  const int64_t position_stride = line.position_stride;
  for (int64_t channel = channels.begin; channel < channels.end; channel += kLanes) {
    const int64_t lanes = channels.end - channel;
    Vec sums[kCount][1];
    const Vec bias = load_bias<kPartial>(line.sink, channel, lanes);
    FERRULE_UNROLLED(i, kCount) sums[i][0] = bias;
    const float* panel = line.weights + panel_offset(channel, line.panel_stride);
    for (int64_t d = 0; d < depths.count; ++d) {
      for (int64_t h = 0; h < heights.count; ++h) {
        const float* x =
            line.x + (position * position_stride + channel + d * depths.x_stride + h * heights.x_stride);
        const float* weights = panel + (d * depths.weight_stride + h * heights.weight_stride);
        for (int64_t w = 0; w < widths.count; ++w) {
          const Vec weight = load(weights + w * widths.weight_stride);
          const float* first = x + w * widths.x_stride;
          FERRULE_UNROLLED(i, kCount) {
            sums[i][0] =
                hn::MulAdd(load_lanes<kPartial>(first + i * position_stride, lanes), weight, sums[i][0]);
          }
        }
      }
    }
    finish_tile<kPartial>(sums, line.sink, position, channel, lanes);
  }
}

template <bool kPartial>
void convolve_in_tiles(const Line& line, Range positions, Range channels) {
  const auto [begin, end] = positions;
  // The last tile steps back to fit, and computes a few positions again.
  for (int64_t done = begin; done < end;) {
    if (end - done > kShortTile && end - begin >= kLongTile) {
      done = std::min(done + kLongTile, end);
      convolve_tiles<kPartial, kLongTile>(line, done - kLongTile, channels);
    } else if (end - done > 1 && end - begin >= kShortTile) {
      done = std::min(done + kShortTile, end);
      convolve_tiles<kPartial, kShortTile>(line, done - kShortTile, channels);
    } else {
      convolve_tiles<kPartial, 1>(line, done++, channels);
    }
  }
}

/// How many positions to take through all the channels at once. What one vector of channels brings into L1
/// must still be there for the next, and a stride with many factors of two leaves it few cache sets.
int64_t strip_length(int64_t channels) {
  constexpr int64_t kStripFloats = 1024;
  return std::clamp<int64_t>(kStripFloats / channels / kLongTile, channels % 128 == 0 ? 1 : 2, 8) * kLongTile;
}

void convolve_line(const Line& line, int64_t count, int64_t channels, int64_t strip) {
  const int64_t whole = channels & -kLanes;
  for (int64_t begin = 0; begin < count;) {
    const int64_t end = count - begin < strip + kLongTile ? count : begin + strip;
    if (whole > 0) convolve_in_tiles<false>(line, {begin, end}, {0, whole});
    if (whole < channels) convolve_in_tiles<true>(line, {begin, end}, {whole, channels});
    finish_called(line.sink, begin, end - begin, channels);
    begin = end;
  }
}

void convolve_region(const ConvPlan& plan, const StepCall& call, const Region& region, int64_t strip) {
  const Sink sink = plan.sink(call);
  Line line{nullptr,
            region.line().strides.x,
            call.operand<const float>(kWeights) + region.first_weight,
            plan.taps * kPanelWidth,
            {region.taps[0], region.taps[1], region.taps[2]}};
  region.for_each_line([&](const Offsets& at) {
    line.x = call.operand<const float>(kInput) + at.x;
    line.sink = region.sink_of_line(sink, at);
    convolve_line(line, region.line().count, plan.groups, strip);
  });
}

bool convolve(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const ConvPlan*>(opaque);
  plan.for_each_task(call, [&](const Band& band, int64_t /*share*/) {
    if (plan.fast.sliding != nullptr) {
      DepthwiseWork work{plan.geometry, plan.groups, call.data[kInput], call.operand<const float>(kWeights),
                         plan.sink(call)};
      return plan.fast.run(work, band);
    }
    const int64_t strip = strip_length(plan.groups);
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
