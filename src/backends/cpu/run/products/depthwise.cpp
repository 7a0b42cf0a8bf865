#include "backends/cpu/run/products/depthwise.h"

#include <utility>

#include "backends/cpu/run/products/tiles.h"

namespace ferrule::cpu {

FastDepthwise FastDepthwise::find(Isa isa, const ConvGeometry& geometry, int64_t channels,
                                  DepthwiseOutput output) {
  constexpr int64_t kShortestLine = 3;
  const ConvAxis& depths = geometry.axes[1];
  if (geometry.transposed || depths.size != 1 || depths.stride != 1 || depths.padding != 0 ||
      depths.outputs > depths.inputs)
    return {};
  for (const size_t along : {kAlong, kDown}) {
    if (geometry.axes[along].outputs < kShortestLine) continue;
    const DepthwiseImage sliding = find_sliding_depthwise(isa, geometry.axes[along], output);
    if (sliding == nullptr) continue;
    const DepthwiseImage stream = along == kAlong ? find_depthwise_stream(isa, geometry, output) : nullptr;
    return {sliding, stream, stream != nullptr ? channels & -multiplier_for(isa).lanes : 0, along == kDown};
  }
  return {};
}

void FastDepthwise::run(DepthwiseWork& work, const Band& band) const {
  ConvAxis* axes = work.geometry.axes;
  Range ranges[kPositionAxes];
  for (size_t axis = 0; axis < kPositionAxes; ++axis)
    ranges[axis] = axis == band.axis ? band.range : Range{0, axes[axis].outputs};
  if (swaps_axes) {
    std::swap(axes[kDown], axes[kAlong]);
    std::swap(ranges[kDown], ranges[kAlong]);
  }
  if (ranges[kAlong].begin == ranges[kAlong].end) return;
  work.first_channel = streamed_channels;
  for (int64_t batch = ranges[0].begin; batch < ranges[0].end; ++batch) {
    for (int64_t depth = ranges[1].begin; depth < ranges[1].end; ++depth) {
      const Offsets image = axes[0].strides * batch + axes[1].strides * depth;
      if (streamed_channels > 0) stream(work, image, ranges[kDown], ranges[kAlong]);
      if (streamed_channels < work.channels) sliding(work, image, ranges[kDown], ranges[kAlong]);
    }
  }
}

}  // namespace ferrule::cpu
