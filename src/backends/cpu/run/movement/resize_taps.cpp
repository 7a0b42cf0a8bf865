#include "backends/cpu/run/movement/resize_taps.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "base/limits.h"

namespace ferrule::cpu {
namespace {

/// The specification's x_original. The order of the operations is the specification's too.
template <class Real>
Real coordinate_of(Coordinates coordinates, const ResizeAxis& axis, int64_t output) {
  constexpr Real kHalf = 0.5;
  const auto place = static_cast<Real>(output);
  const auto scale = static_cast<Real>(axis.scale);
  const auto x_extent = static_cast<Real>(axis.x_extent);
  const auto y_extent = static_cast<Real>(axis.y_extent);
  const bool is_single = axis.y_extent == 1;
  switch (coordinates) {
    case Coordinates::kHalfPixelSymmetric: {
      const Real offset = x_extent / 2 * (1 - y_extent / (scale * x_extent));
      return static_cast<Real>(offset + (static_cast<double>(output) + 0.5) / scale - 0.5);
    }
    case Coordinates::kPytorchHalfPixel:
      return is_single ? 0 : (place + kHalf) / scale - kHalf;
    case Coordinates::kAlignCorners:
      return is_single ? 0 : place * (x_extent - 1) / (y_extent - 1);
    case Coordinates::kAsymmetric:
      return place / scale;
    case Coordinates::kTfHalfPixelForNearest:
      return (place + kHalf) / scale;
    case Coordinates::kCropAndResize: {
      const Real start = axis.region_start;
      const Real end = axis.region_end;
      if (is_single) return kHalf * (start + end) * (x_extent - 1);
      return start * (x_extent - 1) + place * (end - start) * (x_extent - 1) / (y_extent - 1);
    }
    default:
      return (place + kHalf) / scale - kHalf;
  }
}

double coordinate_of(const ResizeRule& rule, const ResizeAxis& axis, int64_t output) {
  // Past this, float32 cannot hold the quarter places that doubling an axis needs.
  constexpr int64_t kLongAxis = int64_t{1} << 22;
  return rule.has_double_coordinates || std::max(axis.x_extent, axis.y_extent) > kLongAxis
             ? coordinate_of<double>(rule.coordinates, axis, output)
             : coordinate_of<float>(rule.coordinates, axis, output);
}

/// NaN gives `low`.
double clamp_coordinate(double coordinate, double low, double high) {
  return coordinate > low ? std::min(coordinate, high) : low;
}

/// Of a coordinate that is not negative.
int64_t nearest_place(Rounding rounding, double coordinate) {
  const auto below = static_cast<int64_t>(coordinate);
  const double fraction = coordinate - static_cast<double>(below);
  // A scale such as 7 / 6 is not exact, so a tie comes out only nearly as one. ONNX Runtime allows as much.
  constexpr double kTieMargin = 1e-6;
  const bool rounds_up = (rounding == Rounding::kHalfDown && fraction > 0.5 + kTieMargin) ||
                         (rounding == Rounding::kHalfUp && fraction >= 0.5 - kTieMargin) ||
                         (rounding == Rounding::kCeil && fraction > 0);
  return rounds_up ? below + 1 : below;
}

/// Antialiasing stretches the filter by the inverse of this.
double filter_scale(const ResizeRule& rule, const ResizeAxis& axis) {
  return rule.antialias ? std::min(axis.scale, 1.0) : 1.0;
}

double filter(const ResizeRule& rule, double distance) {
  if (rule.kind == ResizeKind::kLinear) return std::max(1 - distance, 0.0);
  const double a = rule.cubic_coefficient;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

void find_linear_pair(double coordinate, int64_t last, int64_t* places, double* weights) {
  places[0] = static_cast<int64_t>(coordinate);
  places[1] = std::min(places[0] + 1, last);
  weights[1] = places[0] == last ? 0.5 : coordinate - static_cast<double>(places[0]);
  weights[0] = 1 - weights[1];
}

void find_filter_taps(const ResizeRule& rule, const ResizeAxis& axis, double coordinate, int64_t width,
                      int64_t* places, double* weights) {
  const double scale = filter_scale(rule, axis);
  // Further out every tap reads the edge, as it does here.
  const auto reach = static_cast<double>(width);
  coordinate = clamp_coordinate(coordinate, -reach, static_cast<double>(axis.x_extent) + reach);
  const int64_t first = static_cast<int64_t>(std::floor(coordinate)) - width / 2 + 1;
  double sum = 0;
  for (int64_t tap = 0; tap < width; ++tap) {
    places[tap] = std::clamp<int64_t>(first + tap, 0, axis.x_extent - 1);
    const bool is_excluded = rule.exclude_outside && places[tap] != first + tap;
    weights[tap] =
        is_excluded ? 0 : filter(rule, std::abs(static_cast<double>(first + tap) - coordinate) * scale);
    sum += weights[tap];
  }
  // Where all weight lies outside and is excluded, the edge is the only answer.
  if (sum == 0) sum = weights[width / 2] = 1;
  for (int64_t tap = 0; tap < width; ++tap) weights[tap] /= sum;
}

}  // namespace

bool leaves_unchanged(const ResizeRule& rule, const ResizeAxis& axis) {
  if (axis.x_extent != axis.y_extent) return false;
  if (rule.coordinates == Coordinates::kCropAndResize && (axis.region_start != 0 || axis.region_end != 1))
    return false;
  return axis.scale == 1;
}

int64_t tap_width(const ResizeRule& rule, const ResizeAxis& axis) {
  if (rule.kind == ResizeKind::kNearest) return 1;
  const double radius = std::ceil((rule.kind == ResizeKind::kLinear ? 1 : 2) / filter_scale(rule, axis));
  return static_cast<int64_t>(std::min(2 * radius, static_cast<double>(kMaxElements)));
}

int64_t most_taps(const ResizeRule& rule, int64_t x_extent, int64_t y_extent) {
  if (rule.kind == ResizeKind::kNearest) return y_extent;
  const int64_t width = rule.kind == ResizeKind::kLinear ? 2 : 4;
  // A stretched filter covers x about `width` times. A rounded extent, or a wide region, can double that.
  return saturating_mul(width,
                        rule.antialias ? saturating_add(y_extent, saturating_mul(x_extent, 4)) : y_extent);
}

void find_taps(const ResizeRule& rule, const ResizeAxis& axis, ResizeTaps& taps) {
  const int64_t last = axis.x_extent - 1;
  taps.inside_begin = axis.y_extent;
  taps.inside_end = axis.y_extent;
  for (int64_t output = 0; output < axis.y_extent; ++output) {
    const double coordinate = coordinate_of(rule, axis, output);
    const double inside = clamp_coordinate(coordinate, 0, static_cast<double>(last));
    if (rule.coordinates != Coordinates::kCropAndResize || inside == coordinate) {
      taps.inside_begin = std::min(taps.inside_begin, output);
      taps.inside_end = output + 1;
    }
    int64_t* places = taps.places + output * taps.width;
    double* weights = taps.weights + output * taps.width;
    if (rule.kind == ResizeKind::kNearest) {
      *places = nearest_place(rule.rounding, inside);
    } else if (taps.width == 2) {
      find_linear_pair(inside, last, places, weights);
    } else {
      find_filter_taps(rule, axis, coordinate, taps.width, places, weights);
    }
  }
}

}  // namespace ferrule::cpu
