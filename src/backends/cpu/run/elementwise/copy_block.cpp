#include "backends/cpu/run/elementwise/copy_block.h"

#include <cstring>
#include <utility>

namespace ferrule::cpu {
namespace {

template <int64_t kBytes>
void copy_elements(const std::byte* from, BlockStrides source, std::byte* to, BlockStrides target,
                   int64_t rows, int64_t columns) {
  if (columns < 8 && rows > columns) {
    std::swap(rows, columns);
    std::swap(source.row, source.column);
    std::swap(target.row, target.column);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* in = from + row * source.row * kBytes;
    std::byte* out = to + row * target.row * kBytes;
#pragma GCC unroll 4
    for (int64_t i = 0; i < columns; ++i) {
      std::memcpy(out + i * target.column * kBytes, in + i * source.column * kBytes, kBytes);
    }
  }
}

using Quad [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = uint32_t;

void transpose_square(const uint32_t* from, int64_t from_stride, uint32_t* to, int64_t to_stride) {
  const auto line = [&](int64_t i) -> Quad { return *reinterpret_cast<const Quad*>(from + i * from_stride); };
  const Quad upper_left = __builtin_shufflevector(line(0), line(1), 0, 4, 1, 5);
  const Quad upper_right = __builtin_shufflevector(line(0), line(1), 2, 6, 3, 7);
  const Quad lower_left = __builtin_shufflevector(line(2), line(3), 0, 4, 1, 5);
  const Quad lower_right = __builtin_shufflevector(line(2), line(3), 2, 6, 3, 7);
  const auto put = [&](int64_t i, Quad value) { *reinterpret_cast<Quad*>(to + i * to_stride) = value; };
  put(0, __builtin_shufflevector(upper_left, lower_left, 0, 1, 4, 5));
  put(1, __builtin_shufflevector(upper_left, lower_left, 2, 3, 6, 7));
  put(2, __builtin_shufflevector(upper_right, lower_right, 0, 1, 4, 5));
  put(3, __builtin_shufflevector(upper_right, lower_right, 2, 3, 6, 7));
}

/// Both extents are at least 4. The last square of each axis overlaps its neighbour.
void transpose(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t lines,
               int64_t length) {
  for (int64_t next_line = 0; next_line < lines; next_line += 4) {
    const int64_t line = next_line + 4 <= lines ? next_line : lines - 4;
    for (int64_t next = 0; next < length; next += 4) {
      const int64_t i = next + 4 <= length ? next : length - 4;
      transpose_square(static_cast<const uint32_t*>(from) + line * from_stride + i, from_stride,
                       static_cast<uint32_t*>(to) + i * to_stride + line, to_stride);
    }
  }
}

}  // namespace

void copy_block(const void* from, BlockStrides from_strides, void* to, BlockStrides to_strides, int64_t rows,
                int64_t columns, size_t element_bytes) {
  if (element_bytes == 4 && rows >= 4 && columns >= 4) {
    if (from_strides.column == 1 && to_strides.row == 1)
      return transpose(from, from_strides.row, to, to_strides.column, rows, columns);
    if (from_strides.row == 1 && to_strides.column == 1)
      return transpose(from, from_strides.column, to, to_strides.row, columns, rows);
  }
  const auto copy = element_bytes == 4   ? copy_elements<4>
                    : element_bytes == 8 ? copy_elements<8>
                    : element_bytes == 2 ? copy_elements<2>
                                         : copy_elements<1>;
  copy(static_cast<const std::byte*>(from), from_strides, static_cast<std::byte*>(to), to_strides, rows,
       columns);
}

}  // namespace ferrule::cpu
