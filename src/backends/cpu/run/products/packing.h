// Packs an operand that is known only at run time.
#pragma once

#include <cstdint>

#include "backends/cpu/run/isa.h"

namespace ferrule::cpu {

struct MatrixView {
  const float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

/// Writes panels(1, rows, columns). It is fastest where either stride is 1.
using PackMatrix = void (*)(const MatrixView& matrix, float* panels);

PackMatrix matrix_packer(Isa isa);

}  // namespace ferrule::cpu
