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

/// Value-initialised elements, allocated once.
template <class T>
class Array {
 public:
  Array() = default;
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() { std::destroy(begin(), end()); }

  [[nodiscard]] bool allocate(const Allocator& allocator, size_t count, Status& status) {
    if (!bytes_.allocate(allocator, uint64_t{count} * sizeof(T), status)) return false;
    size_ = count;
    std::uninitialized_value_construct(begin(), end());
    return true;
  }

  T* data() const { return reinterpret_cast<T*>(bytes_.data()); }
  size_t size() const { return size_; }
  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  T& operator[](size_t index) const { return data()[index]; }

 private:
  Bytes bytes_;
  size_t size_ = 0;
};

/// Makes a T(allocator, arguments...). For destroy(), T gives that allocator back from allocator().
template <class T, class... Arguments>
T* create(const Allocator& allocator, Status& status, Arguments&&... arguments) {
  void* memory = allocator.allocate(allocator.context, sizeof(T), kAlignment);
  if (memory != nullptr) return new (memory) T(allocator, std::forward<Arguments>(arguments)...);
  status.fail(FERRULE_OUT_OF_MEMORY, "out of memory");
  return nullptr;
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
