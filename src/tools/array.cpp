#include "tools/array.h"

#include <utility>

#include "base/checked.h"
#include "base/limits.h"
#include "base/strided_copy.h"
#include "tools/wording.h"

namespace ferrule::tools {

size_t byte_count(ferrule_dtype dtype, std::span<const int64_t> shape) {
  auto bytes = static_cast<int64_t>(ferrule_dtype_size(dtype));
  for (const int64_t size : shape) {
    if (size < 0) throw Error("the shape " + shape_text(shape) + " has a negative size");
    bytes = saturating_mul(bytes, size);
  }
  if (bytes > kMaxElements) throw Error("an array of shape " + shape_text(shape) + " is too large");
  return static_cast<size_t>(bytes);
}

Array Array::zeros(ferrule_dtype dtype, Shape shape) {
  std::vector<std::byte> bytes(byte_count(dtype, shape));
  return {dtype, std::move(shape), std::move(bytes)};
}

Array Array::copy_of(const ferrule_tensor& tensor) {
  Array array = zeros(tensor.dtype, {tensor.shape, tensor.shape + tensor.rank});
  copy_to_row_major(tensor.data, array.shape, tensor.byte_strides, ferrule_dtype_size(tensor.dtype),
                    array.bytes.data());
  return array;
}

std::vector<ferrule_tensor> views_of(std::span<const Array> arrays) {
  std::vector<ferrule_tensor> views;
  views.reserve(arrays.size());
  for (const Array& array : arrays) views.push_back(array.view());
  return views;
}

}  // namespace ferrule::tools
