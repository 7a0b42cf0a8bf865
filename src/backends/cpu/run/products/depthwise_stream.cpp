// Depthwise convolution with a 3 x 3 window. One vector of channels keeps all its weights in registers and
// slides along the line, and each input is loaded once for all the sums that are under way.
#include "backends/cpu/run/products/depthwise.h"
#include "backends/cpu/run/products/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/products/depthwise_stream.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

constexpr int kAlong = 3;

/// The window has kAlong taps along the line and kAcross across it.
template <int kAcross, int kLines>
struct SlidingWindow {
  Vec weights[kAlong][kAcross];
  /// For each tap along the line, the sums that it adds to next.
  Vec sums[kAlong][kLines];

  HWY_INLINE SlidingWindow(const float* first, int64_t along_stride, int64_t across_stride, Vec bias) {
    FERRULE_UNROLLED(tap, kAlong) {
      FERRULE_UNROLLED(i, kAcross) weights[tap][i] = load(first + tap * along_stride + i * across_stride);
      FERRULE_UNROLLED(line, kLines) sums[tap][line] = bias;
    }
  }

  /// Adds the column of inputs at x through the taps in the bit set kTaps.
  template <int kTaps>
  HWY_INLINE void add_column(const float* x, int64_t stride) {
    FERRULE_UNROLLED(i, kAcross + kLines - 1) {
      const Vec input = load(x + i * stride);
      FERRULE_UNROLLED(line, kLines) FERRULE_UNROLLED(tap, kAlong) {
        if ((kTaps >> tap & 1) == 0 || i < line || i - line >= kAcross) continue;
        sums[tap][line] = hn::MulAdd(input, weights[tap][i - line], sums[tap][line]);
      }
    }
  }

  /// Hands each sum on to the next tap, and starts new ones.
  HWY_INLINE void advance(Vec bias) {
    FERRULE_UNROLLED(line, kLines) {
      sums[2][line] = sums[1][line];
      sums[1][line] = sums[0][line];
      sums[0][line] = bias;
    }
  }
};

template <int kAcross, int kStride, int kLines, Activation::Kind kActivation>
void stream(const DepthwiseLine& line, Range positions, Range channels) {
  const Region::Taps across = line.taps[1];
  const Region::Taps along = line.taps[2];
  const int64_t y_stride = line.sink.y_stride;
  const int64_t next_line = line.next_line;
  const Vec low = splat(kActivation == Activation::kClamp ? line.sink.activation.alpha : 0);
  const Vec high = splat(line.sink.activation.beta);
  for (int64_t channel = channels.begin; channel < channels.end; channel += kLanes) {
    const float* weights = line.weights + panel_offset(channel, line.panel_stride);
    const Vec bias = load_bias<false>(line.sink, channel, kLanes);
    const float* x = line.x + (positions.begin * line.position_stride + channel);
    float* y = line.sink.y + channel;
    SlidingWindow<kAcross, kLines> window(weights, along.weight_stride, across.weight_stride, bias);
    window.template add_column<0b001>(x, across.x_stride);
    if constexpr (kStride == 1) {
      window.advance(bias);
      window.template add_column<0b011>(x += along.x_stride, across.x_stride);
    }
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      window.advance(bias);
      if constexpr (kStride == 2) {
        window.template add_column<0b010>(x += along.x_stride, across.x_stride);
        window.advance(bias);
      }
      window.template add_column<(kStride == 1 ? 0b111 : 0b101)>(x += along.x_stride, across.x_stride);
      FERRULE_UNROLLED(l, kLines) {
        Vec sum = window.sums[2][l];
        if constexpr (kActivation != Activation::kNone) sum = at_least(sum, low);
        if constexpr (kActivation == Activation::kClamp) sum = at_most(sum, high);
        store(sum, y + position * y_stride + l * next_line);
      }
    }
  }
}

template <int kAcross, int kStride, int kLines>
DepthwiseStrip stream_into(const Sink& sink) {
  const Activation::Kind kind = sink.activation.kind;
  if (sink.before != nullptr || (sink.after != nullptr && kind != Activation::kCalled)) return nullptr;
  if (kind == Activation::kNone || kind == Activation::kCalled)
    return stream<kAcross, kStride, kLines, Activation::kNone>;
  if (kind == Activation::kRelu) return stream<kAcross, kStride, kLines, Activation::kRelu>;
  return kind == Activation::kClamp ? stream<kAcross, kStride, kLines, Activation::kClamp> : nullptr;
}

DepthwiseStrip find_stream([[maybe_unused]] const DepthwiseLine& line, [[maybe_unused]] int lines) {
  // A microcontroller is better off without the code.
  if constexpr (kLanes > 1) {
    const int64_t across = line.taps[0].count == 1 ? line.taps[1].count : 0;
    if (across == 3 && line.slides(kAlong, 1)) {
      return lines == 2 ? stream_into<3, 1, 2>(line.sink) : stream_into<3, 1, 1>(line.sink);
    }
    if (lines == 1 && across == 2 && line.slides(kAlong, 1)) return stream_into<2, 1, 1>(line.sink);
    if (lines == 1 && across == 3 && line.slides(kAlong, 2)) return stream_into<3, 2, 1>(line.sink);
  }
  return nullptr;
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

FindStream stream_finder(Isa isa) { return FERRULE_FOR_ISA(isa, find_stream); }

}  // namespace ferrule::cpu
#endif
