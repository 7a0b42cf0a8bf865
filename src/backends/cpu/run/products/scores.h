// The softmax between attention's two products.
#pragma once

#include <cstdint>

#include "backends/cpu/run/isa.h"

namespace ferrule::cpu {

/// Rows of scores in scratch.
struct Scores {
  /// Rows are worked on this many at once.
  static constexpr int64_t kRowsAtOnce = 4;

  /// Has room for a multiple of kRowsAtOnce rows, each of a whole number of panels' widths.
  float* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;
  /// One for each row that there is room for.
  float* factors;
};

struct ScoreMask {
  /// May be null.
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

struct ScoreFunctions {
  /// Replaces the scores with softmax(scores * scale + mask), short of multiplying each row by its factor.
  /// That is infinite for a row whose scores are all minus infinity.
  void (*exponentiate)(const Scores& scores, float scale, const ScoreMask& mask);
  /// Multiplies rows of the result by the factors, which is less work than doing so to the scores.
  void (*normalise)(const Scores& scores, float* y, int64_t columns, int64_t stride);
};

ScoreFunctions score_functions(Isa isa);

}  // namespace ferrule::cpu
