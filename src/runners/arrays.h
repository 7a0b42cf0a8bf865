// Measuring and copying arrays whose shapes have been checked.
#pragma once

#include <array>
#include <new>

#include "ferrule/runners.hpp"

namespace ferrule::runners {

inline std::span<const int64_t> shape_of(const ferrule_tensor& tensor) { return {tensor.shape, tensor.rank}; }
inline const std::byte* bytes_of(const ferrule_tensor& tensor) {
  return static_cast<const std::byte*>(tensor.data);
}
inline size_t byte_count(const ferrule_tensor& tensor) {
  return element_count(tensor) * ferrule_dtype_size(tensor.dtype);
}

/// In a row-major array: the bytes from one index of `axis` to the next.
size_t step_bytes(const ferrule_tensor& tensor, int axis);

bool is_dense(const ferrule_tensor& tensor);
void copy_dense(const ferrule_tensor& from, std::byte* to);

/// Copies `count` indices of `axis` between row-major arrays that agree in every other extent. The data of
/// `to` is written.
void copy_along(int axis, const ferrule_tensor& from, int64_t from_first, const ferrule_tensor& to,
                int64_t to_first, int64_t count);

/// With its elements unset.
Output make_output(const ferrule_port& port, std::span<const int64_t> shape);

/// The inputs of one call. Those that it owns lie side by side in one block, which it keeps for the next use.
class InputBlock {
 public:
  /// Every input is aligned to this, and the block to a cache line.
  static constexpr size_t kAlignment = 16;

  void clear(size_t most_inputs);
  /// The data stays where it is.
  void borrow(const ferrule_tensor& tensor);
  /// Adds a row-major input like `tensor`, and returns its shape, which may change until allocate().
  int64_t* own(const ferrule_tensor& tensor);
  /// Throws std::bad_alloc, also for a size that overflows.
  void allocate();

  bool owns(size_t index) const { return entries_[index].is_owned; }
  std::byte* data(size_t index) { return const_cast<std::byte*>(bytes_of(tensors_[index])); }
  const ferrule_tensor& operator[](size_t index) const { return tensors_[index]; }
  std::span<const ferrule_tensor> tensors() const { return tensors_; }

 private:
  static constexpr std::align_val_t kLine{64};
  struct Release {
    void operator()(std::byte* block) const { ::operator delete(block, kLine); }
  };
  struct Entry {
    std::array<int64_t, FERRULE_MAX_RANK> shape;
    bool is_owned;
  };

  std::vector<ferrule_tensor> tensors_;
  std::vector<Entry> entries_;
  std::unique_ptr<std::byte, Release> block_;
  size_t capacity_ = 0;
};

}  // namespace ferrule::runners
