// Where ONNX's Resize reads along one axis, and with what weights.
#pragma once

#include <cstdint>

#include "base/kinds.h"

namespace ferrule::cpu {

struct ResizeRule {
  ResizeKind kind;
  Coordinates coordinates;
  Rounding rounding;
  bool exclude_outside;
  bool antialias;
  /// Coordinates are otherwise rounded as float32, as ONNX Runtime's are: at a tie that picks the element.
  bool has_double_coordinates;
  float cubic_coefficient;
};

struct ResizeAxis {
  int64_t x_extent;
  int64_t y_extent;
  /// Positive and finite.
  double scale;
  /// Finite. Read only by kCropAndResize.
  float region_start;
  float region_end;
};

/// `width` taps for each output.
struct ResizeTaps {
  int64_t width;
  /// Always inside x.
  int64_t* places;
  double* weights;
  /// Outputs outside this range are extrapolated.
  int64_t inside_begin;
  int64_t inside_end;
};

bool leaves_unchanged(const ResizeRule& rule, const ResizeAxis& axis);

/// The taps of one output, at most kMaxElements.
int64_t tap_width(const ResizeRule& rule, const ResizeAxis& axis);

/// The most taps that an axis has in all, if its scale is anywhere near the ratio of its extents.
int64_t most_taps(const ResizeRule& rule, int64_t x_extent, int64_t y_extent);

/// Fills in all but the width and the two addresses.
void find_taps(const ResizeRule& rule, const ResizeAxis& axis, ResizeTaps& taps);

}  // namespace ferrule::cpu
