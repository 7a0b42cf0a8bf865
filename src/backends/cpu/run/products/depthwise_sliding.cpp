// A tile is a few positions along one line, and each input is loaded once for all of them that it reaches.
// Tiles go down the image before they go along it, so that the lines that they share stay in L1.
#include <algorithm>

#include "backends/cpu/run/products/depthwise.h"
#include "backends/cpu/run/products/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/products/depthwise_sliding.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/products/depthwise_pixels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

/// The sides of most networks' images are multiples of it.
constexpr int kPositions = 7;
constexpr int kWideTile = kHas32Registers ? 2 : 1;
constexpr int64_t kBlockChannels = 256;

struct Tile {
  /// The offsets of the first position, and for x of its first tap, which may be outside.
  Offsets at;
  Offsets step;
  int64_t positions;
  /// A bit for each input along the line that lies inside x, and that a position reads.
  uint32_t inside;
  /// The lines of taps that lie inside x.
  int64_t lines;
  int64_t x_line;
  const float* weights;
  int64_t weight_line, weight_step, panel_stride;
};

struct FloatPixels {
  using Element = float;

  explicit HWY_INLINE FloatPixels(const DepthwiseWork& /*work*/) {}

  template <bool kPartial>
  HWY_INLINE Vec read(const float* x, int64_t lanes) const {
    return load_lanes<kPartial>(x, lanes);
  }

  template <bool kPartial>
  static HWY_INLINE Vec start(const DepthwiseWork& work, int64_t channel, int64_t lanes) {
    return load_bias<kPartial>(work.sink, channel, lanes);
  }

  template <bool kPartial, int kVectors>
  static HWY_INLINE void finish(Vec (&sums)[kPositions][kVectors], const DepthwiseWork& /*work*/,
                                const Sink& sink, const Tile& tile, int64_t channel, int64_t lanes) {
    if (tile.positions == kPositions) return finish_tile<kPartial>(sums, sink, 0, channel, lanes);
    Vec spilled[kPositions][1][kVectors];
    FERRULE_UNROLLED(i, kPositions) FERRULE_UNROLLED(v, kVectors) spilled[i][0][v] = sums[i][v];
    for (int64_t i = 0; i < tile.positions; ++i) finish_tile<kPartial>(spilled[i], sink, i, channel, lanes);
  }
};

struct CodePixels : CodeReader {
  using Element = uint8_t;

  explicit HWY_INLINE CodePixels(const DepthwiseWork& work)
      : CodeReader(work.codes.is_signed, work.codes.x_zero) {}

  template <bool kPartial>
  static HWY_INLINE Vec start(const DepthwiseWork& work, int64_t channel, int64_t lanes) {
    return CodeWriter<kPartial>(work, channel, lanes).offset;
  }

  template <bool kPartial, int kVectors>
  static HWY_INLINE void finish(Vec (&sums)[kPositions][kVectors], const DepthwiseWork& work,
                                const Sink& /*sink*/, const Tile& tile, int64_t channel, int64_t lanes) {
    const int64_t positions = tile.positions;
    const int64_t step = tile.step.y;
    uint8_t* y = work.codes.y + tile.at.y + channel;
    FERRULE_UNROLLED(v, kVectors) {
      const CodeWriter<kPartial> writer(work, channel + v * kLanes, lanes);
      FERRULE_UNROLLED(i, kPositions) {
        if (i < positions) writer.write(sums[i][v], y + i * step + v * kLanes, lanes);
      }
    }
  }
};

template <class Pixels, int kTaps, int kStride, int kVectors, bool kPartial>
HWY_NOINLINE void convolve_tile(const DepthwiseWork& work, const Sink& sink, const Tile& tile,
                                Range channels) {
  const Pixels pixels(work);
  const uint32_t inside = tile.inside;
  // Addresses, since the taps before the first that is inside have no place in x.
  const auto bytes = [](int64_t elements) {
    return static_cast<uintptr_t>(elements) * sizeof(typename Pixels::Element);
  };
  const uintptr_t x_step = bytes(tile.step.x);
  for (int64_t channel = channels.begin; channel < channels.end; channel += kVectors * kLanes) {
    const int64_t lanes = kPartial ? std::min(kLanes, channels.end - channel) : kLanes;
    Vec sums[kPositions][kVectors];
    const float* weights[kVectors];
    FERRULE_UNROLLED(v, kVectors) {
      const Vec start = Pixels::template start<kPartial>(work, channel + v * kLanes, lanes);
      FERRULE_UNROLLED(i, kPositions) sums[i][v] = start;
      weights[v] = tile.weights + panel_offset(channel + v * kLanes, tile.panel_stride);
    }
    for (int64_t line = 0; line < tile.lines; ++line) {
      Bundle<kTaps> taps[kVectors];
      FERRULE_UNROLLED(v, kVectors)
      taps[v] = load_bundle<kTaps>(weights[v] + line * tile.weight_line, tile.weight_step);
      uintptr_t x = reinterpret_cast<uintptr_t>(work.x) + bytes(tile.at.x + line * tile.x_line + channel);
      HWY_UNROLL(20) for (int i = 0; i < (kPositions - 1) * kStride + kTaps; ++i, x = hidden(x + x_step)) {
        if (HWY_UNLIKELY((inside >> i & 1) == 0)) continue;
        FERRULE_UNROLLED(v, kVectors) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr): see above.
          const auto* from = reinterpret_cast<const typename Pixels::Element*>(x) + v * kLanes;
          const Vec input = pixels.template read<kPartial>(from, lanes);
          FERRULE_UNROLLED(position, kPositions) {
            const int64_t tap = i - position * kStride;
            if (tap >= 0 && tap < kTaps)
              sums[position][v] = hn::MulAdd(input, taps[v][tap], sums[position][v]);
          }
        }
      }
    }
    Pixels::template finish<kPartial>(sums, work, sink, tile, channel, lanes);
  }
}

using TileFunction = void (*)(const DepthwiseWork& work, const Sink& sink, const Tile& tile, Range channels);

/// Takes one tile's width of an image through its rows.
void convolve_rows(const DepthwiseWork& work, const ConvAxis& down, Range rows, Tile tile, TileFunction whole,
                   TileFunction partial) {
  const Offsets origin = tile.at;
  const float* weights = tile.weights;
  for (int64_t channel = work.first_channel; channel < work.channels; channel += kBlockChannels) {
    const int64_t end = std::min(channel + kBlockChannels, work.channels);
    const int64_t whole_end = channel + ((end - channel) & -(kWideTile * kLanes));
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t top = row * down.stride - down.padding;
      const auto taps_before = [&](int64_t input) {
        const int64_t reach = std::max<int64_t>(input - top, 0);
        return std::min(down.dilation == 1 ? reach : ceil_div(reach, down.dilation), down.size);
      };
      const int64_t first = taps_before(0);
      tile.lines = taps_before(down.inputs) - first;
      tile.at = origin + down.strides * row;
      tile.at.x = tile.lines > 0 ? origin.x + (top + first * down.dilation) * down.strides.x : 0;
      tile.weights = weights + (tile.lines > 0 ? first * down.weight_stride : 0);
      Sink sink = work.sink.y != nullptr ? sink_along(work.sink, tile.at, tile.step) : work.sink;
      if (channel < whole_end) whole(work, sink, tile, {channel, whole_end});
      if (whole_end < end) partial(work, sink, tile, {whole_end, end});
      if (sink.activation.kind != Activation::kCalled) continue;
      sink.skip_columns(channel);
      finish_called(sink, 0, tile.positions, end - channel);
    }
  }
}

[[maybe_unused]] void convolve_image(const DepthwiseWork& work, const Offsets& image, Range rows, Range line,
                                     TileFunction whole, TileFunction partial) {
  const ConvAxis& down = work.geometry.axes[kDown];
  const ConvAxis& along = work.geometry.axes[kAlong];
  Tile tile{.step = along.strides,
            .x_line = std::min(down.dilation, down.inputs) * down.strides.x,
            .weights = work.weights,
            .weight_line = down.weight_stride,
            .weight_step = along.weight_stride,
            .panel_stride = down.size * along.size * kPanelWidth};
  for (int64_t first = line.begin; first < line.end; first += kPositions) {
    const int64_t left = first * along.stride - along.padding;
    tile.positions = std::min<int64_t>(kPositions, line.end - first);
    const int64_t reach = (tile.positions - 1) * along.stride + along.size;
    const auto bits_before = [&](int64_t input) {
      return (1U << std::clamp<int64_t>(input - left, 0, reach)) - 1;
    };
    tile.inside = bits_before(along.inputs) & ~bits_before(0);
    tile.at = image + along.strides * first;
    tile.at.x = image.x + (tile.inside != 0 ? left * along.strides.x : 0);
    convolve_rows(work, down, rows, tile, whole, partial);
  }
}

template <class Pixels, int kTaps, int kStride>
void convolve(const DepthwiseWork& work, const Offsets& image, Range rows, Range line) {
  convolve_image(work, image, rows, line, convolve_tile<Pixels, kTaps, kStride, kWideTile, false>,
                 convolve_tile<Pixels, kTaps, kStride, 1, true>);
}

template <class Pixels>
DepthwiseImage find_for(const ConvAxis& axis) {
  if (axis.size == 3) return axis.stride == 1 ? convolve<Pixels, 3, 1> : convolve<Pixels, 3, 2>;
  if (axis.size == 5) return axis.stride == 1 ? convolve<Pixels, 5, 1> : convolve<Pixels, 5, 2>;
  if constexpr (std::is_same_v<Pixels, FloatPixels>) {
    if (axis.size == 7 && axis.stride == 1) return convolve<Pixels, 7, 1>;
  }
  return nullptr;
}

DepthwiseImage find_sliding([[maybe_unused]] const ConvAxis& axis, [[maybe_unused]] bool takes_codes) {
  // A microcontroller is better off without the code.
  if constexpr (kLanes > 1) return takes_codes ? find_for<CodePixels>(axis) : find_for<FloatPixels>(axis);
  return nullptr;
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

DepthwiseImage find_sliding_depthwise(Isa isa, const ConvAxis& along, DepthwiseOutput output) {
  if (along.dilation != 1 || along.stride > 2) return nullptr;
  return FERRULE_FOR_ISA(isa, find_sliding)(along, output == DepthwiseOutput::kCodes);
}

}  // namespace ferrule::cpu
#endif
