// How a convolution falls into Winograd's tiles.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "backends/cpu/run/products/conv.h"

namespace ferrule::cpu::winograd {

inline constexpr int64_t kTaps = 3;
inline constexpr int64_t kMostPoints = 36;
/// The transformed weights are in blocks of this many output channels, each with panels for every point.
inline constexpr int64_t kBlockColumns = 64;

/// A tile's outputs are a dilation apart, and tiles that interleave follow each other.
struct TiledAxis {
  ConvAxis axis;
  int64_t tile;

  int64_t taps() const { return tile > 1 ? kTaps : 1; }
  int64_t points() const { return tile + taps() - 1; }
  int64_t segments() const { return ceil_div(axis.size, taps()); }
  int64_t tiles() const {
    const int64_t period = tile * axis.dilation;
    return axis.outputs / period * axis.dilation + std::min(axis.dilation, axis.outputs % period);
  }
  int64_t first_output(int64_t index) const {
    return axis.dilation == 1 ? index * tile
                              : index / axis.dilation * tile * axis.dilation + index % axis.dilation;
  }
  int64_t outputs_from(int64_t first) const {
    return first + (tile - 1) * axis.dilation < axis.outputs ? tile
                                                             : ceil_div(axis.outputs - first, axis.dilation);
  }
};

/// Each point has a matrix product of its own: a row for each tile, and a term for each segment and channel.
struct Tiles {
  /// The axes are swapped if only H is transformed.
  TiledAxis down;
  TiledAxis across;
  int64_t images;
  int64_t channels;
  int64_t outputs;

  Tiles(TileForm form, const ConvGeometry& geometry, int64_t input_channels, int64_t output_channels)
      : down{geometry.axes[form == TileForm::k4x1 ? 3 : 2], form == TileForm::k4x4   ? 4
                                                            : form == TileForm::k2x2 ? 2
                                                                                     : 1},
        across{geometry.axes[form == TileForm::k4x1 ? 2 : 3], form == TileForm::k2x2 ? 2 : 4},
        images(saturating_mul(geometry.axes[0].outputs, geometry.axes[1].outputs)),
        channels(input_channels),
        outputs(output_channels) {}

  int64_t count() const { return saturating_mul(images, saturating_mul(down.tiles(), across.tiles())); }
  int64_t points() const { return down.points() * across.points(); }
  int64_t segments() const { return down.segments() * across.segments(); }
  int64_t terms() const { return segments() * channels; }
  int64_t weight_bytes() const {
    return points() * terms() * round_up(outputs, kPanelWidth) * int64_t{sizeof(float)};
  }
};

/// From a step's extents alone, as if its padding were even. Nothing if the form does not fit it.
std::optional<Tiles> tiles_at_bounds(const StepSetup& step, TileForm form);
/// Whether the tiles take clearly less time than the direct way.
bool saves_time(const Tiles& tiles);

}  // namespace ferrule::cpu::winograd
