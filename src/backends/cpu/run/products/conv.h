// What Conv's prepare shares with the ways of running it.
#pragma once

#include <cstdint>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/products/depthwise.h"
#include "backends/cpu/run/products/regions.h"
#include "backends/cpu/run/products/tiles.h"
#include "backends/cpu/run/winograd/winograd.h"

namespace ferrule::cpu {

inline constexpr size_t kChannelAxis = kPositionAxes;
inline constexpr size_t kImageRank = kPositionAxes + 1;

using Windows = flatbuffers::Vector<const fb::Window*>;

/// The attributes of a Conv, which another step may also make up for a part of its work.
struct ConvForm {
  const Windows* windows;
  int64_t groups;
  bool transposed;
  fb::ConvWeights weights;
  /// Null for none.
  const fb::Epilogue* epilogue = nullptr;

  static ConvForm of(const fb::Conv& conv) {
    return {conv.windows(), conv.groups(), conv.transposed(), conv.weights(), conv.epilogue()};
  }
};

struct ConvPlan {
  Isa isa;
  ConvGeometry geometry;
  Activation activation;
  int64_t groups;
  /// The channels of one group.
  int64_t group_inputs;
  int64_t group_outputs;
  int64_t taps;

  /// The work is cut either into bands along one axis, or into shares of the output channels.
  size_t band_axis;
  int64_t bands;
  int64_t channel_shares;
  bool is_threaded;

  /// For panels.
  const Multiplier* multiplier;
  int64_t block_floats;
  int64_t block_columns;
  /// Each weight is used few enough times for the wait for it to count.
  bool looks_ahead;
  /// Each tap is added to all the positions that it reaches before the next one, so its weights are read
  /// once.
  bool goes_tap_by_tap;
  WinogradPlan winograd;
  /// For depthwise weights.
  FastDepthwise fast;
  /// For plain weights: the strides of their first two axes.
  int64_t weight_output_stride;
  int64_t weight_input_stride;

  Sink sink(const StepCall& call) const {
    Sink bound{.activation = activation};
    bound.bind(call);
    return bound;
  }

  /// Calls `body(band, share)` for each piece of the work.
  template <class Body>
  void for_each_task(const StepCall& call, const Body& body) const {
    const int64_t extent = geometry.axes[band_axis].outputs;
    parallel_for(
        is_threaded ? call.pool : nullptr, bands * channel_shares, [&](int64_t task, size_t /*thread*/) {
          const bool by_band = channel_shares == 1;
          body(Band{band_axis, task_share(by_band ? task : 0, bands, extent, 1)}, by_band ? 0 : task);
        });
  }
};

/// For a step whose x and y have five axes, and whose sizes are the padding. False if a window is out of
/// range.
[[nodiscard]] bool read_geometry(const StepSetup& step, const Windows& windows, bool transposed,
                                 ConvGeometry& geometry);
/// Plans a way that needs no scratch. It does not read the step's own attributes.
Execute prepare_direct_conv(const StepSetup& step, const ConvForm& form, ConvPlan& plan, Status& status);

/// For weights that are panels with `rows` rows for each tap.
void set_panel_strides(ConvGeometry& geometry, int64_t rows);

bool convolve_with_panels(const void* opaque, const StepCall& call);
Execute depthwise_convolution(Isa isa);
/// Null unless `dtype` is float64 or an integer.
Execute plain_convolution(DType dtype);

}  // namespace ferrule::cpu
