#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule::cpu {

/// In elements.
struct BlockStrides {
  int64_t row;
  int64_t column;
};

/// Copies a small matrix between any two layouts. Elements have 1, 2, 4 or 8 bytes.
void copy_block(const void* from, BlockStrides from_strides, void* to, BlockStrides to_strides, int64_t rows,
                int64_t columns, size_t element_bytes);

}  // namespace ferrule::cpu
