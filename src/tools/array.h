#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ferrule/runtime.hpp"

namespace ferrule::tools {

using Shape = std::vector<int64_t>;

/// A row-major array in the machine's byte order, which owns its elements.
struct Array {
  static Array zeros(ferrule_dtype dtype, Shape shape);
  static Array copy_of(const ferrule_tensor& tensor);

  ferrule_tensor view() const { return {bytes.data(), dtype, shape.size(), shape.data(), nullptr}; }
  size_t count() const { return bytes.size() / ferrule_dtype_size(dtype); }

  ferrule_dtype dtype = FERRULE_FLOAT32;
  Shape shape;
  std::vector<std::byte> bytes;
};

struct NamedArray {
  std::string name;
  Array array;
};

/// Throws if a size is negative, or the array is larger than any that a program can take.
size_t byte_count(ferrule_dtype dtype, std::span<const int64_t> shape);

std::vector<ferrule_tensor> views_of(std::span<const Array> arrays);

}  // namespace ferrule::tools
