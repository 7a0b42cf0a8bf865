// Takes one row between float32 and a narrow type.
#pragma once

#include <cstdint>

#include "backends/cpu/run/isa.h"

namespace ferrule::cpu::narrow {

/// A row of codes stands for (code - zero) * scale.
struct RowScaling {
  float scale;
  int32_t zero;
  /// Of the codes, where the weights have zero points.
  int32_t sum;
  /// How many steps to add to the code at `outlier`, which lies far outside the others' range.
  int32_t excess;
  int32_t outlier;
};

struct Conversions {
  /// To uint8 or int8, over the row's own range and zero. If an element is not finite, the scale is NaN.
  RowScaling (*quantise)(const float* x, int64_t count, bool is_signed, bool spares_outlier, uint8_t* codes);
  /// Adds the outlier's excess, times its row of int8 panels, to a row of sums.
  void (*add_outlier)(const RowScaling& row, const int32_t* panels, int64_t steps, int64_t columns,
                      int32_t* sums);
  void (*round_to_bfloat16)(const float* x, int64_t count, uint16_t* y);
  /// Turns uint8 into int8 that is 128 less, or back.
  void (*flip_signs)(uint8_t* codes, int64_t count);
  int32_t (*sum)(const uint8_t* codes, int64_t count, bool is_signed);
  /// code - zero.
  void (*centre)(const uint8_t* codes, int64_t count, bool is_signed, int32_t zero, float* y);
  /// As Cast does, to either 8-bit type. False, with y unspecified, if an element is past int32's range.
  bool (*truncate)(const float* x, int64_t count, uint8_t* y);
};

const Conversions& conversions_for(Isa isa);

}  // namespace ferrule::cpu::narrow
