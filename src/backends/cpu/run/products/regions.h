// Cuts a convolution's output into regions, in each of which every position has the same taps inside the
// input. So no inner loop tests for a border or multiplies by padding, and a transposed convolution is an
// ordinary one on each phase of its output.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/run/products/epilogue.h"
#include "backends/cpu/run/products/range.h"

namespace ferrule::cpu {

/// The batch, then D, H and W.
inline constexpr size_t kPositionAxes = 4;
inline constexpr size_t kWindowAxes = 3;

/// An offset or a stride in each of the operands that have positions.
struct Offsets {
  int64_t x;
  int64_t y;
  int64_t before;
  int64_t after;

  Offsets operator*(int64_t count) const { return {x * count, y * count, before * count, after * count}; }
  Offsets operator+(const Offsets& other) const {
    return {x + other.x, y + other.y, before + other.before, after + other.after};
  }
  bool operator==(const Offsets&) const = default;
};

/// `sink` at one position, with its rows a step apart.
inline Sink sink_along(Sink sink, const Offsets& at, const Offsets& step) {
  sink.move(at.y, at.before, at.after);
  sink.y_stride = step.y;
  sink.before_stride = step.before;
  sink.after_stride = step.after;
  return sink;
}

struct ConvAxis {
  int64_t inputs;
  int64_t outputs;
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t padding;
  Offsets strides;
  /// From one tap's weights to the next one's.
  int64_t weight_stride;
};

struct ConvGeometry {
  /// The batch has a window of one tap.
  ConvAxis axes[kPositionAxes];
  bool transposed;
};

struct Region {
  struct Positions {
    int64_t count;
    Offsets strides;
  };
  struct Taps {
    int64_t count;
    int64_t x_stride;
    int64_t weight_stride;
  };

  /// Of the first position, and for x of its first tap.
  Offsets first;
  int64_t first_weight;
  /// Along D, H and W. Where there are no taps, all three counts are 0.
  Taps taps[kWindowAxes];
  /// Loops over the positions, innermost first. The first runs along a line, and is always there.
  Positions loops[kPositionAxes];
  size_t loop_count;

  const Positions& line() const { return loops[0]; }

  int64_t position_count() const {
    int64_t count = 1;
    for (size_t i = 0; i < loop_count; ++i) count *= loops[i].count;
    return count;
  }

  /// Calls `body(offsets)` with the start of each line.
  template <class Body>
  void for_each_line(const Body& body) const {
    int64_t index[kPositionAxes] = {};
    for (Offsets at = first;;) {
      body(at);
      size_t i = 1;
      for (; i < loop_count && ++index[i] == loops[i].count; ++i) {
        index[i] = 0;
        at = at + loops[i].strides * (1 - loops[i].count);
      }
      if (i == loop_count) return;
      at = at + loops[i].strides;
    }
  }

  /// `sink`, moved to the line that starts at `at`.
  Sink sink_of_line(const Sink& sink, const Offsets& at) const {
    return sink_along(sink, at, line().strides);
  }
};

/// The outputs whose index along one axis is in a range.
struct Band {
  size_t axis;
  Range range;
};

using RegionVisitor = void (*)(const void* context, const Region& region);
void visit_regions(const ConvGeometry& geometry, const Band& band, RegionVisitor visitor,
                   const void* context);

/// Calls `body(region)` for regions, none of them empty, that together cover `band` once.
template <class Body>
void for_each_region(const ConvGeometry& geometry, const Band& band, const Body& body) {
  visit_regions(
      geometry, band,
      [](const void* context, const Region& region) { (*static_cast<const Body*>(context))(region); }, &body);
}

}  // namespace ferrule::cpu
