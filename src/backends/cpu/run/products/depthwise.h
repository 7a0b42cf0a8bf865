// Depthwise convolution with the usual windows: along one axis 3, 5 or 7 adjacent taps and a stride of 1
// or 2.
#pragma once

#include <cstdint>

#include "backends/cpu/run/products/regions.h"

namespace ferrule::cpu {

/// The axes H and W.
inline constexpr size_t kDown = kPositionAxes - 2;
inline constexpr size_t kAlong = kPositionAxes - 1;
/// With no more, the sums of 8-bit codes are exact in float32.
inline constexpr int64_t kMostDepthwiseTaps = 256;

/// For x and y of 8 bits: y = round(clamp((sums + offsets) * scales * x_scale + bias)) + y_zero.
struct DepthwiseCodes {
  bool is_signed;
  int32_t x_zero;
  float x_scale;
  /// Either may be null.
  const int32_t* offsets;
  const float* scales;
  float low;
  float high;
  int32_t y_zero;
  uint8_t* y;
};

struct DepthwiseWork {
  /// Its weight strides are those of panels(1, taps, channels).
  ConvGeometry geometry;
  int64_t channels;
  const void* x;
  const float* weights;
  /// With codes, only its bias counts.
  Sink sink;
  DepthwiseCodes codes;
  /// The sliding kernel leaves the channels before this to another.
  int64_t first_channel;
};

/// What becomes of the sums before they are stored. A called activation, and what follows it, comes later.
enum class DepthwiseOutput : uint8_t { kPlain, kBounded, kAnyEpilogue, kCodes };

/// Does some rows of one image, and some positions along them.
using DepthwiseImage = void (*)(const DepthwiseWork& work, const Offsets& image, Range rows, Range line);

/// For 3 x 3 windows, and the whole vectors of the channels. Null if it cannot.
DepthwiseImage find_depthwise_stream(Isa isa, const ConvGeometry& geometry, DepthwiseOutput output);
/// For any window along H. Null if it cannot.
DepthwiseImage find_sliding_depthwise(Isa isa, const ConvAxis& along, DepthwiseOutput output);

struct FastDepthwise {
  /// Null if the windows are not the usual ones.
  DepthwiseImage sliding;
  DepthwiseImage stream;
  int64_t streamed_channels;
  /// Lines run along H.
  bool swaps_axes;

  static FastDepthwise find(Isa isa, const ConvGeometry& geometry, int64_t channels, DepthwiseOutput output);
  void run(DepthwiseWork& work, const Band& band) const;
};

}  // namespace ferrule::cpu
