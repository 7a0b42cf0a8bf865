// Depthwise convolution: vectors run along the channels, and a tile is several positions of one line.
#include <algorithm>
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

/// One line of a region.
struct Line {
  const float* x;
  int64_t position_stride;
  /// Of the first tap.
  const float* weights;
  int64_t panel_stride;
  /// The last of these runs along the line, if any does.
  Region::Taps taps[kWindowAxes];
  Sink sink;
};

/// Computes some positions of a line, for some channels.
using StripFunction = void (*)(const Line& line, Range positions, Range channels);

template <bool kPartial>
HWY_INLINE Vec load_bias(const Sink& sink, int64_t channel, int64_t lanes) {
  return sink.bias != nullptr ? load_lanes<kPartial>(sink.bias + channel, lanes) : hn::Zero(kFloats);
}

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

  template <int kCount>
  static HWY_INLINE void add(Vec (&sums)[kCount][1], const float* x, int64_t /*position_stride*/,
                             const float* weights, const Region::Taps& taps, int64_t /*lanes*/) {
    const Bundle<kTaps> row = load_bundle<kTaps>(weights, taps.weight_stride);
    FERRULE_UNROLLED(i, kCount + kTaps - 1) {
      const Vec input = load(x + i * taps.x_stride);
      FERRULE_UNROLLED(tap, kTaps) {
        if (tap <= i && i - tap < kCount) sums[i - tap][0] = hn::MulAdd(input, row[tap], sums[i - tap][0]);
      }
    }
  }
};

/// Computes kCount positions from `position`.
template <class Taps, int kCount>
HWY_NOINLINE void convolve_tiles(const Line& line, int64_t position, Range channels) {
  const auto [depths, heights, widths] = line.taps;
  const int64_t position_stride = line.position_stride;
  const int64_t first = position * position_stride;
  for (int64_t channel = channels.begin; channel < channels.end; channel += kLanes) {
    const int64_t lanes = channels.end - channel;
    const Vec bias = load_bias<Taps::kIsPartial>(line.sink, channel, lanes);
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

template <class Taps>
void convolve_in_tiles(const Line& line, Range positions, Range channels) {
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

/// `sum`, plus one column of the window times the weights of one tap along the line.
template <int64_t kAcross>
HWY_INLINE Vec add_column(Vec sum, const Bundle<kAcross>& inputs, const Bundle<kAcross>& weights) {
  FERRULE_UNROLLED(i, kAcross) sum = hn::MulAdd(inputs[i], weights[i], sum);
  return sum;
}

/// The 3 x 3 window, and what a border leaves of it: three taps along the line and kAcross across it. All the
/// weights stay in registers, and each column of inputs is loaded once for the sums that are under way.
template <int kAcross, int kStride, Activation::Kind kActivation>
void stream(const Line& line, Range positions, Range channels) {
  using Column = Bundle<kAcross>;
  const Region::Taps across = line.taps[1];
  const Region::Taps along = line.taps[2];
  const int64_t y_stride = line.sink.y_stride;
  const Vec low = splat(kActivation == Activation::kClamp ? line.sink.activation.alpha : 0);
  const Vec high = splat(line.sink.activation.beta);
  for (int64_t channel = channels.begin; channel < channels.end; channel += kLanes) {
    const float* weights = line.weights + panel_offset(channel, line.panel_stride);
    const Column first = load_bundle<kAcross>(weights, across.weight_stride);
    const Column middle = load_bundle<kAcross>(weights + along.weight_stride, across.weight_stride);
    const Column last = load_bundle<kAcross>(weights + 2 * along.weight_stride, across.weight_stride);
    const Vec bias = load_bias<false>(line.sink, channel, kLanes);
    const float* x = line.x + (positions.begin * line.position_stride + channel);
    float* y = line.sink.y + channel;

    Vec current = add_column(bias, load_bundle<kAcross>(x, across.x_stride), first);
    Vec next = bias;
    if constexpr (kStride == 1) {
      const Column inputs = load_bundle<kAcross>(x += along.x_stride, across.x_stride);
      current = add_column(current, inputs, middle);
      next = add_column(bias, inputs, first);
    }
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      if constexpr (kStride == 2) {
        current = add_column(current, load_bundle<kAcross>(x += along.x_stride, across.x_stride), middle);
      }
      x += along.x_stride;
      Vec sum = current;
      Vec started = bias;
      FERRULE_UNROLLED(i, kAcross) {
        const Vec input = load(x + i * across.x_stride);
        sum = hn::MulAdd(input, last[i], sum);
        if constexpr (kStride == 1) next = hn::MulAdd(input, middle[i], next);
        started = hn::MulAdd(input, first[i], started);
      }
      current = kStride == 1 ? next : started;
      next = started;
      if constexpr (kActivation != Activation::kNone) sum = at_least(sum, low);
      if constexpr (kActivation == Activation::kClamp) sum = at_most(sum, high);
      store(sum, y + position * y_stride);
    }
  }
}

/// Null for an epilogue that would need more registers than the weights leave.
template <int kAcross, int kStride>
StripFunction stream_for(const Sink& sink) {
  const Activation::Kind kind = sink.activation.kind;
  if (sink.before != nullptr) return nullptr;
  if (kind == Activation::kCalled) return stream<kAcross, kStride, Activation::kNone>;
  if (sink.after != nullptr) return nullptr;
  if (kind == Activation::kNone) return stream<kAcross, kStride, Activation::kNone>;
  if (kind == Activation::kRelu) return stream<kAcross, kStride, Activation::kRelu>;
  return kind == Activation::kClamp ? stream<kAcross, kStride, Activation::kClamp> : nullptr;
}

/// The fastest way through whole vectors of channels.
StripFunction strip_function(const Line& line) {
  if constexpr (kLanes > 1) {
    const auto slides = [&](int64_t taps, int64_t stride) {
      return line.taps[2].count == taps && line.position_stride == stride * line.taps[2].x_stride;
    };
    const int64_t across = line.taps[0].count == 1 ? line.taps[1].count : 0;
    StripFunction streaming = nullptr;
    if (across == 3 && slides(3, 1)) streaming = stream_for<3, 1>(line.sink);
    if (across == 2 && slides(3, 1)) streaming = stream_for<2, 1>(line.sink);
    if (across == 3 && slides(3, 2)) streaming = stream_for<3, 2>(line.sink);
    if (streaming != nullptr) return streaming;
    if (slides(3, 1)) return convolve_in_tiles<SlidingTaps<3>>;
    if (slides(5, 1)) return convolve_in_tiles<SlidingTaps<5>>;
    if (slides(7, 1)) return convolve_in_tiles<SlidingTaps<7>>;
  }
  return convolve_in_tiles<AnyTaps<false>>;
}

/// How many positions to take through all the channels at once. What one vector of channels brings into L1
/// must still be there for the next, and a stride with many factors of two leaves it few cache sets.
int64_t strip_length(int64_t channels) {
  constexpr int64_t kStripFloats = 1024;
  return std::clamp<int64_t>(kStripFloats / channels / kLongTile, channels % 128 == 0 ? 1 : 2, 8) * kLongTile;
}

void convolve_region(const ConvPlan& plan, const StepCall& call, const Region& region, int64_t strip) {
  const Sink sink = plan.sink(call);
  Line line{nullptr,
            region.line().strides.x,
            call.operand<const float>(kWeights) + region.first_weight,
            plan.taps * kPanelWidth,
            {region.taps[0], region.taps[1], region.taps[2]},
            sink};
  if (line.taps[1].count > 1 && line.taps[1].x_stride == line.position_stride)
    std::swap(line.taps[1], line.taps[2]);
  const StripFunction convolve_whole_vectors = strip_function(line);
  const int64_t channels = plan.groups;
  const int64_t whole = channels & -kLanes;
  const int64_t count = region.line().count;
  region.for_each_line([&](const Offsets& at) {
    line.x = call.operand<const float>(kInput) + at.x;
    line.sink = region.sink_of_line(sink, at);
    for (int64_t begin = 0; begin < count;) {
      const int64_t end = count - begin < strip + kLongTile ? count : begin + strip;
      if (whole > 0) convolve_whole_vectors(line, {begin, end}, {0, whole});
      if (whole < channels) convolve_in_tiles<AnyTaps<true>>(line, {begin, end}, {whole, channels});
      finish_called(line.sink, begin, end - begin, channels);
      begin = end;
    }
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
