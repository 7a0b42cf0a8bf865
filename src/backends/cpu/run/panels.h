// The packed form of weight matrices: see "panels" in format/kernels.fbs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu {

inline constexpr int64_t kPanelWidth = 16;

/// Whether `operand` is panels(groups, rows, columns), with elements of `dtype`.
inline bool is_panels(const Operand& operand, int64_t groups, int64_t rows, int64_t columns,
                      DType dtype = DType::kFloat32) {
  return operand.dtype == dtype && operand.is_dense() &&
         operand.has_shape({groups, ceil_div(columns, kPanelWidth), rows, kPanelWidth});
}

/// Packs `matrices`, a float32 view [G, K..., N] of `data`, which may have any alignment.
void pack_panels(const Operand& matrices, const void* data, float* panels);

}  // namespace ferrule::cpu
