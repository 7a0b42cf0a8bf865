// The transforms of inputs, weights and sums. Vectors run along the channels.
#pragma once

#include <cstdint>

#include "backends/cpu/run/products/epilogue.h"
#include "backends/cpu/run/winograd/winograd.h"

namespace ferrule::cpu::winograd {

/// A row of floats for each point of a tile, in row-major order.
struct Points {
  float* data;
  int64_t stride;
};

/// The part of a tile that exists. The sink's rows run along its width.
struct OutputTile {
  Sink sink;
  int64_t y_line, before_line, after_line;
  int64_t height, width, channels;
};

struct Transforms {
  /// From a row for each point. It writes whole vectors.
  void (*of_inputs)(const float* const* inputs, int64_t channels, const Points& to);
  /// From `count` floats, whole vectors, for each tap of a segment. A null tap is zeros.
  void (*of_weights)(const float* const* taps, int64_t count, const Points& to);
  /// False if a result is so large, or not finite, that it may have spoilt its neighbours in the tile.
  bool (*of_sums)(const Points& sums, const OutputTile& tile);
};

Transforms transforms_for(Isa isa, TileForm form);

}  // namespace ferrule::cpu::winograd
