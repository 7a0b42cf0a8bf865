#include "backends/cpu/run/products/regions.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace ferrule::cpu {
namespace {

/// Evenly spaced outputs along one axis, which are an ordinary convolution with some of the window's taps.
struct Phase {
  int64_t first_output;
  int64_t outputs;
  int64_t output_step;
  /// What the first tap of the first output reads, which may be outside the input.
  int64_t first_input;
  int64_t stride;
  int64_t dilation;
  int64_t first_tap;
  int64_t taps;
  int64_t tap_step;
};

/// Strides and dilations are mostly 1, and a division takes longer than all the rest of a region's
/// arithmetic.
int64_t quotient(int64_t a, int64_t b) { return b == 1 ? a : a / b; }
int64_t quotient_up(int64_t a, int64_t b) { return quotient(a + b - 1, b); }

/// The outputs of a transposed convolution from `output` on, a stride apart. Its taps are taken last first,
/// so that they move forwards through the input.
Phase transposed_phase(const ConvAxis& axis, int64_t output, int64_t end) {
  const int64_t common = axis.dilation == 1 ? 1 : std::gcd(axis.stride, axis.dilation);
  const int64_t period = quotient(axis.stride, common);
  const int64_t reach = output + axis.padding;
  Phase phase{output, quotient_up(end - output, axis.stride), axis.stride, 0,
              1,      quotient(axis.dilation, common)};
  int64_t tap = axis.dilation == 1 ? reach - floor_div(reach, axis.stride) * axis.stride : 0;
  const int64_t candidates = std::min(axis.size, period);
  while (tap < candidates && (reach - tap * axis.dilation) % axis.stride != 0) ++tap;
  if (tap >= candidates) return phase;
  phase.taps = quotient_up(axis.size - tap, period);
  phase.first_tap = tap + (phase.taps - 1) * period;
  phase.tap_step = -period;
  phase.first_input = quotient(reach - phase.first_tap * axis.dilation, axis.stride);
  return phase;
}

/// Descends through the axes, choosing on each a span of outputs that have the same taps.
class RegionWalk {
 public:
  RegionWalk(const ConvGeometry& geometry, const Band& band, RegionVisitor visitor, const void* context)
      : geometry_(geometry), band_(band), visitor_(visitor), context_(context) {}

  template <size_t kAxis>
  void descend(const Offsets& first, int64_t first_weight) {
    if constexpr (kAxis == kPositionAxes) {
      visit(first, first_weight);
    } else {
      const ConvAxis& axis = geometry_.axes[kAxis];
      const auto [begin, end] = band_.axis == kAxis ? band_.range : Range{0, axis.outputs};
      // An inner result of a chain may be empty.
      if (begin == end) return;
      if (axis.size == 1 && axis.stride == 1 && axis.padding == 0 && end <= axis.inputs) {
        spans_[kAxis] = {end - begin, axis.strides};
        taps_[kAxis] = {1, 0, 0};
        descend<kAxis + 1>(first + axis.strides * begin, first_weight);
        return;
      }
      const int64_t phases = geometry_.transposed ? std::min(axis.stride, end - begin) : 1;
      for (int64_t i = 0; i < phases; ++i) {
        const Phase phase =
            geometry_.transposed
                ? transposed_phase(axis, begin + i, end)
                : Phase{begin, end - begin, 1, begin * axis.stride - axis.padding, axis.stride, axis.dilation,
                        0,     axis.size,   1};
        split<kAxis>(phase, first, first_weight);
      }
    }
  }

 private:
  template <size_t kAxis>
  void split(const Phase& phase, const Offsets& first, int64_t first_weight) {
    const ConvAxis& axis = geometry_.axes[kAxis];
    for (int64_t done = 0; done < phase.outputs;) {
      const int64_t start = phase.first_input + done * phase.stride;
      // Taps from `low` on are not before the input, and those under `high` are not after it.
      const int64_t low = start < 0 ? std::min(phase.taps, quotient_up(-start, phase.dilation)) : 0;
      const int64_t high =
          start < axis.inputs ? std::min(phase.taps, quotient_up(axis.inputs - start, phase.dilation)) : 0;
      int64_t count = phase.outputs - done;
      if (low > 0) count = std::min(count, quotient_up(-start - (low - 1) * phase.dilation, phase.stride));
      if (high > 0) {
        count = std::min(count, quotient_up(axis.inputs - start - (high - 1) * phase.dilation, phase.stride));
      }
      const int64_t taps = std::max<int64_t>(high - low, 0);

      // A step that is never taken counts as 0, since its product with a stride might overflow.
      const auto offsets = [&](int64_t input, int64_t output) {
        Offsets result = axis.strides * output;
        result.x = taps > 0 ? input * axis.strides.x : 0;
        return result;
      };
      spans_[kAxis] = {count, count > 1 ? offsets(phase.stride, phase.output_step) : Offsets{}};
      taps_[kAxis] = {taps, taps > 1 ? phase.dilation * axis.strides.x : 0,
                      taps > 1 ? phase.tap_step * axis.weight_stride : 0};
      const int64_t tap = taps > 0 ? phase.first_tap + low * phase.tap_step : 0;
      descend<kAxis + 1>(
          first + offsets(start + low * phase.dilation, phase.first_output + done * phase.output_step),
          first_weight + tap * axis.weight_stride);
      done += count;
    }
  }

  void visit(const Offsets& first, int64_t first_weight) const {
    // A shorter line cannot fill a tile, and gives way to a longer one in another direction.
    constexpr int64_t kShortLine = 4;
    Region region;
    region.first = first;
    region.first_weight = first_weight;
    const bool has_taps =
        std::all_of(taps_, taps_ + kPositionAxes, [](const auto& t) { return t.count > 0; });
    for (size_t i = 0; i < kWindowAxes; ++i) region.taps[i] = has_taps ? taps_[i + 1] : Region::Taps{};

    Region::Positions* loops = region.loops;
    loops[0] = {1, {}};
    size_t count = 0;
    for (size_t axis = kPositionAxes; axis-- > 0;) {
      const Region::Positions& span = spans_[axis];
      if (span.count == 1) continue;
      if (count > 0 && span.strides == loops[count - 1].strides * loops[count - 1].count) {
        loops[count - 1].count *= span.count;
      } else {
        loops[count++] = span;
      }
    }
    for (size_t i = 1; i < count; ++i) {
      if (loops[0].count < kShortLine && loops[i].count > loops[0].count) std::swap(loops[0], loops[i]);
    }
    region.loop_count = std::max<size_t>(count, 1);
    visitor_(context_, region);
  }

  const ConvGeometry& geometry_;
  const Band& band_;
  RegionVisitor visitor_;
  const void* context_;
  Region::Positions spans_[kPositionAxes];
  Region::Taps taps_[kPositionAxes];
};

}  // namespace

void visit_regions(const ConvGeometry& geometry, const Band& band, RegionVisitor visitor,
                   const void* context) {
  RegionWalk(geometry, band, visitor, context).descend<0>({}, 0);
}

}  // namespace ferrule::cpu
