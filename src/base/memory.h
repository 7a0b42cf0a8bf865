// Owners of memory from a ferrule_allocator, which may fail.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <utility>

#include "base/limits.h"
#include "base/status.h"

namespace ferrule {

using Allocator = ferrule_allocator;

/// Always false.
bool fail_to_allocate(const Allocator& allocator, uint64_t bytes, Status& status);

/// Uninitialised bytes, aligned to kAlignment.
class Bytes {
 public:
  Bytes() = default;
  Bytes(Bytes&& other) noexcept { swap(other); }
  Bytes& operator=(Bytes&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Bytes() {
    if (data_ != nullptr) allocator_.release(allocator_.context, data_, size_ > 0 ? size_ : 1);
  }

  /// On failure the old contents stay. On success data() is never null.
  [[nodiscard]] bool allocate(const Allocator& allocator, uint64_t size, Status& status);

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  void swap(Bytes& other) noexcept {
    std::swap(allocator_, other.allocator_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

 private:
  Allocator allocator_{};
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

/// The part of an Array whose code all types of element share.
class ArrayStorage {
 protected:
  [[nodiscard]] bool allocate_zeros(const Allocator& allocator, size_t count, Status& status,
                                    size_t element_bytes);

  Bytes bytes_;
  size_t size_ = 0;
};

/// Value-initialised elements, allocated once.
template <class T>
class Array : ArrayStorage {
 public:
  Array() = default;
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() { std::destroy(begin(), end()); }

  [[nodiscard]] bool allocate(const Allocator& allocator, size_t count, Status& status) {
    if (!allocate_zeros(allocator, count, status, sizeof(T))) return false;
    if constexpr (!std::is_trivially_default_constructible_v<T>)
      std::uninitialized_value_construct(begin(), end());
    return true;
  }

  T* data() const { return reinterpret_cast<T*>(bytes_.data()); }
  size_t size() const { return size_; }
  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  T& operator[](size_t index) const { return data()[index]; }
};

/// Aligned to kAlignment. Null on failure.
void* allocate_object(const Allocator& allocator, size_t bytes, Status& status);

/// Makes a T(allocator, arguments...). For destroy(), T gives that allocator back from allocator().
template <class T, class... Arguments>
T* create(const Allocator& allocator, Status& status, Arguments&&... arguments) {
  void* memory = allocate_object(allocator, sizeof(T), status);
  return memory != nullptr ? new (memory) T(allocator, std::forward<Arguments>(arguments)...) : nullptr;
}

template <class T>
void destroy(T* object) {
  if (object == nullptr) return;
  const Allocator allocator = object->allocator();
  object->~T();
  allocator.release(allocator.context, object, sizeof(T));
}

struct Destroy {
  template <class T>
  void operator()(T* object) const {
    destroy(object);
  }
};

template <class T>
using Owned = std::unique_ptr<T, Destroy>;

}  // namespace ferrule
