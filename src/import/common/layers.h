// Pieces of convolutions, pools and norms.
#pragma once

#include "import/common/shapes.h"
#include "ir/ops/windows.h"

namespace ferrule::importing {

/// A transposed convolution's weights, from [C, O / groups, kernel...] to [O, C / groups, kernel...].
Value outputs_first(Value weights, int64_t groups);

/// The sum of each window of a kAverageWithPad, as an average over padding wide enough to hold every window
/// whole.
Value window_sums(Value x, ir::Pool attributes);

/// The axes stay, with extent 1.
struct Moments {
  Value mean;
  Value variance;
};
Moments moments(Value x, const Integers& axes);

}  // namespace ferrule::importing
