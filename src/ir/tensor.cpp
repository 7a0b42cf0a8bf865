#include "ir/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/limits.h"
#include "base/strided_copy.h"
#include "ir/budget.h"
#include "ir/error.h"
#include "ir/strides.h"

namespace ferrule::ir {
namespace {

std::vector<int64_t> row_major_strides(const std::vector<int64_t>& shape) {
  return *constant_extents(dense_strides(to_shape(shape), row_major(shape.size())));
}

/// A constant that repeats its elements takes no room until it is spelled out.
void require_memory(int64_t count, size_t element_bytes) {
  require_within(&ferrule_limits::memory_bytes, static_cast<uint64_t>(count) * element_bytes,
                 "a constant would take {} bytes");
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(static_cast<bool>(value) ? 1 : 0);
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return Bool(value != 0);
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
    return static_cast<To>(std::max(value, static_cast<From>(std::numeric_limits<To>::min())));
  } else {
    return static_cast<To>(value);
  }
}

template <class From>
Tensor from_values(const std::vector<From>& values, std::vector<int64_t> shape, DType dtype) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  visit_dtype(dtype, [&]<class To>(To) {
    for (size_t i = 0; i < values.size(); ++i) {
      const To element = convert<To>(values[i]);
      std::memcpy(bytes.data() + i * sizeof(To), &element, sizeof(To));
    }
  });
  return {dtype, std::move(shape), std::move(bytes)};
}

template <class To>
std::vector<To> to_values(const Tensor& tensor) {
  require_memory(tensor.count(), sizeof(To));
  const Tensor dense = tensor.dense();
  std::vector<To> values(static_cast<size_t>(dense.count()));
  visit_dtype(dense.dtype(), [&]<class From>(From element) {
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&element, dense.data() + i * sizeof(From), sizeof(From));
      values[i] = convert<To>(element);
    }
  });
  return values;
}

}  // namespace

int64_t checked_count(const std::vector<int64_t>& shape) {
  if (shape.size() > kMaxRank) require_within(&ferrule_limits::rank, shape.size(), "a tensor has {} axes");
  int64_t count = 1;
  int64_t longest = 0;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("the shape {} has a negative size", to_string(to_shape(shape)));
    count = saturating_mul(count, extent);
    longest = std::max(longest, extent);
  }
  if (std::max(count, longest) > kMaxElements)
    fail("a tensor of shape {} is too large", to_string(to_shape(shape)));
  return count;
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes,
               std::shared_ptr<const void> owner)
    : dtype_(dtype), shape_(std::move(shape)), data_(bytes.data()), owner_(std::move(owner)) {
  const size_t needed = static_cast<size_t>(checked_count(shape_)) * size_of(dtype);
  if (size_of(dtype) == 0 || needed != bytes.size()) {
    fail("a {} tensor of shape {} takes {} bytes, not {}", name_of(dtype), to_string(to_shape(shape_)),
         needed, bytes.size());
  }
  strides_ = row_major_strides(shape_);
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  *this = Tensor(dtype, std::move(shape), *owner, owner);
}

Tensor Tensor::from_integers(const std::vector<int64_t>& values, std::vector<int64_t> shape, DType dtype) {
  return from_values(values, std::move(shape), dtype);
}

Tensor Tensor::from_reals(const std::vector<double>& values, std::vector<int64_t> shape, DType dtype) {
  return from_values(values, std::move(shape), dtype);
}

int64_t Tensor::count() const { return checked_count(shape_); }

bool Tensor::is_dense() const {
  const std::vector<int64_t> expected = row_major_strides(shape_);
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] > 1 && strides_[axis] != expected[axis]) return count() == 0;
  }
  return true;
}

Tensor Tensor::transposed(const std::vector<int>& order) const {
  Tensor view = *this;
  view.shape_ = permuted(shape_, order);
  view.strides_ = permuted(strides_, order);
  return view;
}

Tensor Tensor::sliced(size_t axis, int64_t start, int64_t count, int64_t step) const {
  const int64_t last = saturating_add(start, saturating_mul(count - 1, step));
  if (count < 0 || (count > 0 && (std::min(start, last) < 0 || std::max(start, last) >= shape_[axis]))) {
    fail("a slice from {} to {} does not fit an axis of size {}", start, last, shape_[axis]);
  }
  Tensor view = *this;
  view.shape_[axis] = count;
  if (view.count() > 0) view.data_ += start * strides_[axis] * static_cast<int64_t>(size_of(dtype_));
  if (count > 1) view.strides_[axis] *= step;
  return view;
}

Tensor Tensor::broadcast(const std::vector<int64_t>& shape) const {
  Tensor view = *this;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] == 1) view.strides_[axis] = 0;
  }
  view.strides_.insert(view.strides_.begin(), shape.size() - shape_.size(), 0);
  view.shape_ = shape;
  return view;
}

Tensor Tensor::compact() const {
  Tensor view = *this;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (strides_[axis] == 0) view.shape_[axis] = std::min<int64_t>(shape_[axis], 1);
  }
  return view;
}

std::optional<Tensor> Tensor::reshaped(const std::vector<int64_t>& shape) const {
  const std::optional<Shape> strides = reshape_strides(to_shape(shape_), to_shape(strides_), to_shape(shape));
  if (!strides) return std::nullopt;
  Tensor view = *this;
  view.shape_ = shape;
  view.strides_ = *constant_extents(*strides);
  return view;
}

Tensor Tensor::dense() const {
  if (is_dense()) return *this;
  require_memory(count(), size_of(dtype_));
  std::vector<std::byte> bytes(static_cast<size_t>(count()) * size_of(dtype_));
  copy_to(bytes.data());
  return {dtype_, shape_, std::move(bytes)};
}

void Tensor::copy_to(std::byte* row_major) const {
  std::vector<int64_t> byte_strides = strides_;
  for (int64_t& stride : byte_strides) stride *= static_cast<int64_t>(size_of(dtype_));
  copy_to_row_major(data_, shape_, byte_strides.data(), size_of(dtype_), row_major);
}

std::vector<int64_t> Tensor::integers() const { return to_values<int64_t>(*this); }

std::vector<double> Tensor::reals() const { return to_values<double>(*this); }

}  // namespace ferrule::ir
