#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/dtype.h"

namespace ferrule::ir {

/// The contents of a constant: an immutable strided view, at any alignment, which keeps its memory alive.
/// Transposing, slicing or broadcasting one copies nothing, so weights stay views of their source file.
class Tensor {
 public:
  Tensor() = default;
  /// A row-major view of `bytes`, which must be exactly as many as the shape needs.
  Tensor(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes,
         std::shared_ptr<const void> owner);
  Tensor(DType dtype, std::vector<int64_t> shape, std::vector<std::byte> bytes);

  /// Row-major values, converted to `dtype`.
  static Tensor from_integers(const std::vector<int64_t>& values, std::vector<int64_t> shape,
                              DType dtype = DType::kInt64);
  static Tensor from_reals(const std::vector<double>& values, std::vector<int64_t> shape,
                           DType dtype = DType::kFloat32);

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  /// In elements.
  const std::vector<int64_t>& strides() const { return strides_; }
  const std::byte* data() const { return data_; }
  int64_t count() const;
  bool is_dense() const;

  Tensor transposed(const std::vector<int>& order) const;
  Tensor sliced(size_t axis, int64_t start, int64_t count, int64_t step) const;
  Tensor broadcast(const std::vector<int64_t>& shape) const;
  /// Broadcast axes cut back to extent 1: the elements that are really stored.
  Tensor compact() const;
  /// Nothing if that needs a copy.
  std::optional<Tensor> reshaped(const std::vector<int64_t>& shape) const;
  /// Row-major with no gaps; a copy only if this one is not.
  Tensor dense() const;
  void copy_to(std::byte* row_major) const;

  /// Row-major values. `integers` takes the integer types and bool.
  std::vector<int64_t> integers() const;
  std::vector<double> reals() const;

 private:
  DType dtype_ = DType::kNone;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  const std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

/// Fails if an extent is negative, or the shape is past the limits on rank or elements.
int64_t checked_count(const std::vector<int64_t>& shape);

}  // namespace ferrule::ir
