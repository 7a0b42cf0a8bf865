// Weighted sums of pixels: the arithmetic of linear and cubic resizing.
#pragma once

#include <cstdint>

#include "backends/cpu/run/isa.h"

namespace ferrule::cpu {

/// to[p, c] = the sum over t of weights[t] * from[offsets[t] + p * from_step + c * from_channel_step], where
/// both tables move on by `table_step` for each pixel p. Steps and offsets are in elements.
struct Blend {
  int64_t pixels;
  int64_t channels;
  int64_t to_step;
  int64_t to_channel_step;
  int64_t from_step;
  int64_t from_channel_step;
  int64_t taps;
  int64_t table_step;
  const int64_t* offsets;
  /// Of the elements' type.
  const void* weights;
  /// Whether the sum starts from what `to` holds.
  bool accumulates;
};

using BlendFunction = void (*)(const Blend& blend, void* to, const void* from);

BlendFunction find_blend(bool is_double, Isa isa);

}  // namespace ferrule::cpu
