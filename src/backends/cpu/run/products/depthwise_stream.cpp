// Depthwise convolution with a 3 x 3 window. One vector of channels keeps all its weights in registers and
// slides along one line or two, and each input is loaded once for all the sums that are under way.
#include <algorithm>

#include "backends/cpu/run/products/depthwise.h"
#include "backends/cpu/run/products/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/products/depthwise_stream.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/products/depthwise_pixels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTaps = 3;

/// Some positions of one line or two.
struct Strip {
  /// For x, the offset of the first tap, which may be outside.
  Offsets at;
  int64_t positions;
  /// Whether the outermost taps on each side are inside x.
  bool has_top, has_bottom, has_left, has_right;
};

/// The activation is none, or else bounds.
template <bool kClamps>
struct FloatStream {
  using Element = float;
  Vec start, low, high;

  HWY_INLINE FloatStream(const DepthwiseWork& work, int64_t channel)
      : start(load_bias<false>(work.sink, channel, kLanes)),
        low(splat(work.sink.activation.kind == Activation::kClamp ? work.sink.activation.alpha : 0)),
        high(splat(work.sink.activation.kind == Activation::kClamp ? work.sink.activation.beta : INFINITY)) {}

  static float* output(const DepthwiseWork& work) { return work.sink.y; }
  HWY_INLINE Vec read(const float* x) const { return load(x); }
  HWY_INLINE void write(Vec sums, float* y) const {
    store(kClamps ? at_most(at_least(sums, low), high) : sums, y);
  }
};

struct CodeStream {
  using Element = uint8_t;
  CodeReader reader;
  CodeWriter<false> writer;
  Vec start;

  HWY_INLINE CodeStream(const DepthwiseWork& work, int64_t channel)
      : reader(work.codes.is_signed, work.codes.x_zero),
        writer(work, channel, kLanes),
        start(writer.offset) {}

  static uint8_t* output(const DepthwiseWork& work) { return work.codes.y; }
  HWY_INLINE Vec read(const uint8_t* x) const { return reader.read<false>(x, kLanes); }
  HWY_INLINE void write(Vec sums, uint8_t* y) const { writer.write(sums, y, kLanes); }
};

/// The outermost lines of inputs are left out, unless kHasTop and kHasBottom.
template <class Pixels, int kStride, int kLines, bool kHasTop, bool kHasBottom>
struct SlidingWindow {
  static constexpr int kInputLines = (kLines - 1) * kStride + kTaps;

  const Pixels& pixels;
  Vec weights[kTaps][kTaps];
  /// For each tap along the line, the sums that it adds to next.
  Vec sums[kTaps][kLines];

  HWY_INLINE SlidingWindow(const Pixels& given, const float* panel) : pixels(given) {
    FERRULE_UNROLLED(tap, kTaps) {
      FERRULE_UNROLLED(i, kTaps) weights[tap][i] = load(panel + (i * kTaps + tap) * kPanelWidth);
      FERRULE_UNROLLED(line, kLines) sums[tap][line] = pixels.start;
    }
  }

  /// Adds a column of inputs through the taps in the bit set kUsed. `at` is the offset of its top.
  template <int kUsed>
  HWY_INLINE void add_column(const typename Pixels::Element* x, int64_t at, int64_t line_stride) {
    FERRULE_UNROLLED(i, kInputLines) {
      if ((i == 0 && !kHasTop) || (i == kInputLines - 1 && !kHasBottom)) continue;
      const Vec input = pixels.read(x + (at + i * line_stride));
      FERRULE_UNROLLED(line, kLines) FERRULE_UNROLLED(tap, kTaps) {
        const int64_t row = i - line * kStride;
        if ((kUsed >> tap & 1) != 0 && row >= 0 && row < kTaps)
          sums[tap][line] = hn::MulAdd(input, weights[tap][row], sums[tap][line]);
      }
    }
  }

  /// Hands each sum on to the next tap, and starts new ones.
  HWY_INLINE void advance() {
    FERRULE_UNROLLED(line, kLines) {
      sums[2][line] = sums[1][line];
      sums[1][line] = sums[0][line];
      sums[0][line] = pixels.start;
    }
  }
};

template <class Pixels, int kStride, int kLines, bool kHasTop, bool kHasBottom>
HWY_NOINLINE void stream(const DepthwiseWork& work, const Strip& given, int64_t channels) {
  const Strip strip = given;
  const auto* x = static_cast<const typename Pixels::Element*>(work.x);
  const Offsets down = work.geometry.axes[kDown].strides;
  const Offsets along = work.geometry.axes[kAlong].strides;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const Pixels pixels(work, channel);
    SlidingWindow<Pixels, kStride, kLines, kHasTop, kHasBottom> window(
        pixels, work.weights + panel_offset(channel, kTaps * kTaps * kPanelWidth));
    int64_t at = strip.at.x + channel;
    auto* y = Pixels::output(work) + strip.at.y + channel;
    if (strip.has_left) window.template add_column<0b001>(x, at, down.x);
    if constexpr (kStride == 1) {
      window.advance();
      window.template add_column<0b011>(x, at += along.x, down.x);
    }
    const auto to_last_tap = [&]() HWY_ATTR __attribute__((always_inline)) {
      window.advance();
      if constexpr (kStride == 2) {
        window.template add_column<0b010>(x, at += along.x, down.x);
        window.advance();
      }
    };
    for (int64_t position = 1; position < strip.positions; ++position, y += along.y) {
      to_last_tap();
      window.template add_column<(kStride == 1 ? 0b111 : 0b101)>(x, at += along.x, down.x);
      FERRULE_UNROLLED(line, kLines) pixels.write(window.sums[2][line], y + line * down.y);
    }
    to_last_tap();
    if (strip.has_right) window.template add_column<0b100>(x, at + along.x, down.x);
    FERRULE_UNROLLED(line, kLines) pixels.write(window.sums[2][line], y + line * down.y);
  }
}

template <class Pixels, int kStride, int kLines>
HWY_INLINE void stream_lines(const DepthwiseWork& work, const Strip& strip, int64_t channels) {
  if (strip.has_top && strip.has_bottom)
    return stream<Pixels, kStride, kLines, true, true>(work, strip, channels);
  if (strip.has_top) return stream<Pixels, kStride, kLines, true, false>(work, strip, channels);
  if (strip.has_bottom) return stream<Pixels, kStride, kLines, false, true>(work, strip, channels);
  stream<Pixels, kStride, kLines, false, false>(work, strip, channels);
}

/// How many positions to take through all the channels at once. What one vector of channels brings into L1
/// must still be there for the next, and a stride with many factors of two leaves it few cache sets.
int64_t strip_length(int64_t pixel_bytes) {
  constexpr int64_t kStripBytes = 4096;
  return std::clamp<int64_t>(kStripBytes / pixel_bytes, pixel_bytes % 1024 == 0 ? 8 : 16, 64);
}

template <class Pixels, int kStride>
void stream_image(const DepthwiseWork& work, const Offsets& image, Range rows, Range line) {
  const ConvAxis& down = work.geometry.axes[kDown];
  const ConvAxis& along = work.geometry.axes[kAlong];
  const int64_t channels = work.channels & -kLanes;
  const int64_t length = line.end - line.begin;
  const int64_t strips =
      ceil_div(length, strip_length(work.channels * int64_t{sizeof(typename Pixels::Element)}));
  const int64_t width = ceil_div(length, strips);
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t lines = kStride == 1 ? std::min<int64_t>(rows.end - row, 2) : 1;
    const int64_t top = row * kStride - down.padding;
    for (int64_t first = line.begin; first < line.end; first += width) {
      const int64_t left = first * kStride - along.padding;
      Strip strip{image + down.strides * row + along.strides * first, std::min(width, line.end - first)};
      strip.at.x = image.x + top * down.strides.x + left * along.strides.x;
      strip.has_top = top >= 0;
      strip.has_bottom = top + (lines - 1) * kStride + kTaps <= down.inputs;
      strip.has_left = left >= 0;
      strip.has_right = left + (strip.positions - 1) * kStride + kTaps <= along.inputs;
      if (lines == 1) {
        stream_lines<Pixels, kStride, 1>(work, strip, channels);
      } else if constexpr (kStride == 1) {
        stream_lines<Pixels, 1, 2>(work, strip, channels);
      }
      for (int64_t i = 0; i < lines && work.sink.activation.kind == Activation::kCalled; ++i) {
        const Offsets at = strip.at + down.strides * i;
        finish_called(sink_along(work.sink, at, along.strides), 0, strip.positions, channels);
      }
    }
    row += lines;
  }
}

template <class Pixels>
DepthwiseImage stream_with(int64_t stride) {
  return stride == 1 ? stream_image<Pixels, 1> : stream_image<Pixels, 2>;
}

DepthwiseImage find_stream([[maybe_unused]] int64_t stride, [[maybe_unused]] DepthwiseOutput output) {
  // A microcontroller is better off without the code.
  if constexpr (kLanes > 1) {
    if (output == DepthwiseOutput::kCodes) return stream_with<CodeStream>(stride);
    if (output == DepthwiseOutput::kPlain) return stream_with<FloatStream<false>>(stride);
    if (output == DepthwiseOutput::kBounded) return stream_with<FloatStream<true>>(stride);
  }
  return nullptr;
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

DepthwiseImage find_depthwise_stream(Isa isa, const ConvGeometry& geometry, DepthwiseOutput output) {
  const ConvAxis& down = geometry.axes[kDown];
  const ConvAxis& along = geometry.axes[kAlong];
  // The middle tap is then always inside x.
  const auto suits = [&](const ConvAxis& axis) {
    return axis.size == 3 && axis.dilation == 1 && axis.stride == along.stride && axis.stride <= 2 &&
           axis.padding <= 1 && (axis.outputs - 1) * axis.stride - axis.padding + 1 < axis.inputs;
  };
  return suits(down) && suits(along) ? FERRULE_FOR_ISA(isa, find_stream)(along.stride, output) : nullptr;
}

}  // namespace ferrule::cpu
#endif
