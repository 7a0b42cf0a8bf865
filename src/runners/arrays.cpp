#include "runners/arrays.h"

#include <algorithm>
#include <cstring>

namespace ferrule::runners {
namespace {

constexpr size_t kMostBytes = SIZE_MAX / 4;

/// The first axis from which on the elements lie row-major with no gaps.
size_t first_dense_axis(const ferrule_tensor& tensor) {
  if (tensor.byte_strides == nullptr) return 0;
  auto step = static_cast<int64_t>(ferrule_dtype_size(tensor.dtype));
  size_t axis = tensor.rank;
  for (; axis > 0 && (tensor.shape[axis - 1] == 1 || tensor.byte_strides[axis - 1] == step); --axis)
    step *= tensor.shape[axis - 1];
  return axis;
}

std::byte* copy_runs(const ferrule_tensor& tensor, const std::byte* from, size_t axis, size_t dense_axis,
                     size_t run_bytes, std::byte* to) {
  if (axis == dense_axis) return std::copy_n(from, run_bytes, to);
  for (int64_t i = 0; i < tensor.shape[axis]; ++i)
    to = copy_runs(tensor, from + i * tensor.byte_strides[axis], axis + 1, dense_axis, run_bytes, to);
  return to;
}

/// For a shape that a file has a say in. What passes can be added to another such size.
size_t bytes_to_allocate(ferrule_dtype dtype, std::span<const int64_t> shape) {
  size_t bytes = ferrule_dtype_size(dtype);
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) throw std::bad_alloc();
  }
  if (bytes > kMostBytes) throw std::bad_alloc();
  return bytes;
}

size_t aligned_bytes(const ferrule_tensor& tensor) {
  const size_t bytes = bytes_to_allocate(tensor.dtype, shape_of(tensor));
  return (bytes + InputBlock::kAlignment - 1) / InputBlock::kAlignment * InputBlock::kAlignment;
}

}  // namespace

size_t step_bytes(const ferrule_tensor& tensor, int axis) {
  size_t bytes = ferrule_dtype_size(tensor.dtype);
  for (int later = axis + 1; later < static_cast<int>(tensor.rank); ++later)
    bytes *= static_cast<size_t>(tensor.shape[later]);
  return bytes;
}

bool is_dense(const ferrule_tensor& tensor) { return first_dense_axis(tensor) == 0; }

void copy_dense(const ferrule_tensor& from, std::byte* to) {
  if (element_count(from) == 0) return;
  const size_t dense_axis = first_dense_axis(from);
  copy_runs(from, bytes_of(from), 0, dense_axis, step_bytes(from, static_cast<int>(dense_axis) - 1), to);
}

void copy_along(int axis, const ferrule_tensor& from, int64_t from_first, const ferrule_tensor& to,
                int64_t to_first, int64_t count) {
  const auto step = static_cast<int64_t>(step_bytes(from, axis));
  if (step == 0 || count == 0) return;
  int64_t outer = 1;
  for (int earlier = 0; earlier < axis; ++earlier) outer *= from.shape[earlier];
  for (int64_t i = 0; i < outer; ++i) {
    std::memcpy(const_cast<std::byte*>(bytes_of(to)) + (i * to.shape[axis] + to_first) * step,
                bytes_of(from) + (i * from.shape[axis] + from_first) * step,
                static_cast<size_t>(count * step));
  }
}

Output make_output(const ferrule_port& port, std::span<const int64_t> shape) {
  const size_t bytes = bytes_to_allocate(port.dtype, shape);
  return {port.name,
          port.dtype,
          {shape.begin(), shape.end()},
          std::unique_ptr<std::byte[]>(new std::byte[bytes])};
}

void InputBlock::clear(size_t most_inputs) {
  tensors_.clear();
  tensors_.reserve(most_inputs);
  // The tensors point at the entries' shapes, so those must not move.
  if (entries_.size() < most_inputs) entries_.resize(most_inputs);
}

void InputBlock::borrow(const ferrule_tensor& tensor) {
  own(tensor);
  entries_[tensors_.size() - 1].is_owned = false;
  tensors_.back().data = tensor.data;
}

int64_t* InputBlock::own(const ferrule_tensor& tensor) {
  Entry& entry = entries_[tensors_.size()];
  entry.is_owned = true;
  for (size_t axis = 0; axis < tensor.rank; ++axis) entry.shape[axis] = tensor.shape[axis];
  tensors_.push_back({nullptr, tensor.dtype, tensor.rank, entry.shape.data(), nullptr});
  return entry.shape.data();
}

void InputBlock::allocate() {
  size_t bytes = 0;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    bytes += owns(i) ? aligned_bytes(tensors_[i]) : 0;
    if (bytes > kMostBytes) throw std::bad_alloc();
  }
  if (bytes > capacity_) {
    capacity_ = 0;
    block_.reset();
    block_.reset(static_cast<std::byte*>(::operator new(bytes, kLine)));
    capacity_ = bytes;
  }
  std::byte* place = block_.get();
  for (size_t i = 0; i < tensors_.size(); ++i) {
    if (!owns(i)) continue;
    tensors_[i].data = place;
    place += aligned_bytes(tensors_[i]);
  }
}

}  // namespace ferrule::runners
