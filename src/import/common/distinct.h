// The distinct slices of a tensor along an axis.
#pragma once

#include "import/common/shapes.h"

namespace ferrule::importing {

enum class Grouping : uint8_t {
  kSorted,
  kByAppearance,
  /// Only equal slices that follow each other are one.
  kNeighbours,
};

struct Distinct {
  Value values;
  /// Where each first appears.
  Value firsts;
  /// For each slice of the input, which it is.
  Value kinds;
  Value counts;
};

Distinct find_distinct(Value x, int64_t axis, Grouping grouping, bool nans_are_equal);

}  // namespace ferrule::importing
