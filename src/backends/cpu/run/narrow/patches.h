// A convolution's input as the rows of a matrix: for each output position, its taps in the weights' order.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/run/products/regions.h"

namespace ferrule::cpu::narrow {

struct Patches {
  /// Short runs are copied in pieces of this many bytes, so a destination has as many to spare.
  static constexpr int64_t kSlack = 16;

  ConvGeometry geometry;
  int64_t element_bytes;
  /// Of one group.
  int64_t channels;
  int64_t depth;
  /// Each patch is one position of x, and they are `stride` elements apart.
  bool lie_in_place;
  int64_t stride;
  /// The greatest offset of an element of x.
  int64_t last_element;

  const std::byte* in_place(const void* x, int64_t group, int64_t row) const {
    return static_cast<const std::byte*>(x) + (row * stride + group * channels) * element_bytes;
  }

  /// Copies the patches of `rows` to places `to_stride` bytes apart. Taps outside x get bytes of `padding`.
  void gather(const void* x, int64_t group, Range rows, uint8_t padding, std::byte* to,
              int64_t to_stride) const;
};

}  // namespace ferrule::cpu::narrow
