// From the plain sums of a narrow product to its result: see NarrowConv in format/kernels.fbs.
#pragma once

#include <cstdint>

#include "backends/cpu/run/narrow/conversions.h"
#include "backends/cpu/run/products/epilogue.h"

namespace ferrule::cpu::narrow {

/// So many sums stay in L1 until they are finished.
inline constexpr int64_t kStripSums = 4096;

enum class Sums : uint8_t { kIntegers, kIntegersAsFloats, kFloats };

/// Each pointer is to the first row and column. All but `sums` and `y` may be null.
struct Finish {
  Sums kind;
  const void* sums;
  int64_t sums_stride;
  int64_t rows;
  int64_t columns;

  /// Without one for each row, `common` serves all.
  const RowScaling* scalings;
  RowScaling common;
  /// Of the sums' type.
  const void* totals;
  const int32_t* zeros;
  const int32_t* offsets;
  const float* scales;

  /// Its own y is null unless that is float32.
  Sink sink;
  DType dtype;
  void* y;
  int32_t y_zero;
  /// For 8 bits: the bounds of the activation and the type together, less the zero point.
  float low;
  float high;

  void skip(int64_t skipped_rows, int64_t skipped_columns) {
    const auto move = [&](auto*& pointer) {
      if (pointer != nullptr) pointer += skipped_columns;
    };
    move(zeros);
    move(offsets);
    move(scales);
    if (totals != nullptr) totals = static_cast<const int32_t*>(totals) + skipped_columns;
    if (dtype == DType::kFloat32) {
      sink.skip_rows(skipped_rows);
      sink.skip_columns(skipped_columns);
      return;
    }
    move(sink.bias);
    y = static_cast<std::byte*>(y) +
        (skipped_rows * sink.y_stride + skipped_columns) * static_cast<int64_t>(size_of(dtype));
  }
};

using Finisher = void (*)(const Finish& finish);
Finisher finisher_for(Isa isa);

}  // namespace ferrule::cpu::narrow
