#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ferrule {

/// Whether a view has no gaps and is in row-major order. Null strides say that it is.
bool is_row_major(std::span<const int64_t> shape, const int64_t* byte_strides, size_t element_bytes);

/// For data that comes from outside, and so may have any alignment and strides that are not whole elements.
void copy_to_row_major(const void* from, std::span<const int64_t> shape, const int64_t* byte_strides,
                       size_t element_bytes, void* to);

}  // namespace ferrule
