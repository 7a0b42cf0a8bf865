#include "base/strided_copy.h"

#include <algorithm>
#include <cstring>

namespace ferrule {
namespace {

/// Copies the outer axes, whose elements are runs of `run` bytes. Returns the end of what it wrote.
std::byte* copy_runs(const std::byte* from, std::span<const int64_t> shape, const int64_t* strides,
                     size_t run, std::byte* to) {
  if (shape.empty()) return static_cast<std::byte*>(std::memmove(to, from, run)) + run;
  for (int64_t i = 0; i < shape[0]; ++i) {
    const std::byte* part = from + i * strides[0];
    if (shape.size() == 1 && run == sizeof(float)) {
      to = static_cast<std::byte*>(std::memcpy(to, part, sizeof(float))) + sizeof(float);
    } else {
      to = copy_runs(part, shape.subspan(1), strides + 1, run, to);
    }
  }
  return to;
}

/// How many leading axes are left once the row-major ones at the end are joined into a run of `run` bytes.
size_t join_inner_axes(std::span<const int64_t> shape, const int64_t* strides, size_t& run) {
  size_t rank = shape.size();
  while (rank > 0 &&
         (strides == nullptr || shape[rank - 1] == 1 || strides[rank - 1] == static_cast<int64_t>(run))) {
    run *= static_cast<size_t>(shape[--rank]);
  }
  return rank;
}

}  // namespace

bool is_row_major(std::span<const int64_t> shape, const int64_t* byte_strides, size_t element_bytes) {
  return join_inner_axes(shape, byte_strides, element_bytes) == 0;
}

void copy_to_row_major(const void* from, std::span<const int64_t> shape, const int64_t* byte_strides,
                       size_t element_bytes, void* to) {
  if (std::ranges::find(shape, 0) != shape.end()) return;
  const size_t rank = join_inner_axes(shape, byte_strides, element_bytes);
  copy_runs(static_cast<const std::byte*>(from), shape.first(rank), byte_strides, element_bytes,
            static_cast<std::byte*>(to));
}

}  // namespace ferrule
