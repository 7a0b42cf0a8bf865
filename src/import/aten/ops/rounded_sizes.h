#pragma once

#include "import/aten/tensor.h"

namespace ferrule::aten {

/// The floor or the ceiling of a float64 of rank 0. Where that float was computed from sizes, as in
/// ceil(n / 2), the result is a formula over them, and so keeps their bounds. Else it is read at run time.
Size rounded_size(Value x, UnaryKind rounding);
/// The same, towards 0.
Size truncated_size(Value x);

}  // namespace ferrule::aten
