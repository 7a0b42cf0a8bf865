// What the two halves share, beside the schema in xnnpack.fbs.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "format/xnnpack_generated.h"

namespace ferrule::xnnpack {

/// XNN_MAX_TENSOR_DIMS and XNN_EXTRA_BYTES, for the compile half, which is built without the library.
inline constexpr size_t kMaxAxes = 6;
inline constexpr int64_t kSlackBytes = 16;

/// XNNPACK finds a pixel's place in float32, in another order of operations than ONNX's. Along a longer axis
/// than this the two differ by too much, unless both are exact.
inline constexpr int64_t kLongestInexactResize = 256;

constexpr bool resizes_closely(blob::Kind kind, int64_t from, int64_t to) {
  if (from <= kLongestInexactResize || from == to) return true;
  const int64_t less = from < to ? from : to;
  const int64_t more = from < to ? to : from;
  return kind != blob::Kind::ResizeAlignCorners && less > 0 && more < (int64_t{1} << 22) &&
         more % less == 0 && std::has_single_bit(static_cast<uint64_t>(more / less));
}

}  // namespace ferrule::xnnpack
