// What the inner loops of depthwise convolution work on.
#pragma once

#include <cstdint>

#include "backends/cpu/run/products/regions.h"

namespace ferrule::cpu {

/// One line of a region.
struct DepthwiseLine {
  const float* x;
  int64_t position_stride;
  /// Of the first tap.
  const float* weights;
  int64_t panel_stride;
  /// The last of these runs along the line, if any does.
  Region::Taps taps[kWindowAxes];
  Sink sink;
  /// From y to the line that is one tap further across.
  int64_t next_line;

  bool slides(int64_t tap_count, int64_t stride) const {
    return taps[2].count == tap_count && position_stride == stride * taps[2].x_stride;
  }
};

/// Computes some positions of a line, for some channels.
using DepthwiseStrip = void (*)(const DepthwiseLine& line, Range positions, Range channels);

/// A function for whole vectors of channels that does one line or two at once, or null. There are such for
/// the 3 x 3 window and what a border leaves of it, with an epilogue that needs few registers.
using FindStream = DepthwiseStrip (*)(const DepthwiseLine& line, int lines);

FindStream stream_finder(Isa isa);

}  // namespace ferrule::cpu
