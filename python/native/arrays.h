// Arrays on their way between Python and the runtime.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "bindings.h"
#include "ferrule/runtime.hpp"
#include "tools/array.h"

namespace ferrule::python {

void import_numpy();

/// What an array is for, as a message should call it: `input "x"`.
struct Role {
  const char* kind;
  const char* name;

  std::string text() const;
};

/// Keeps a Python array alive and describes it. Only an array in the other byte order is copied.
class BorrowedArray {
 public:
  /// A Python number has no element type, so it takes that of `port`, if it is of that kind and fits.
  ferrule_tensor borrow(nb::handle value, const Role& role, const ferrule_port* port = nullptr);
  void release();

 private:
  ferrule_tensor borrow_numpy(nb::object array, const Role& role);
  ferrule_tensor borrow_dlpack(nb::handle value, const Role& role);

  nb::object array_;
  nb::ndarray<nb::ro, nb::device::cpu> foreign_;
  // Copies, since another thread may reshape the array while a call runs.
  int64_t shape_[FERRULE_MAX_RANK] = {};
  int64_t strides_[FERRULE_MAX_RANK] = {};
};

/// A NumPy array that an output can go to.
struct OutputArray {
  static OutputArray fresh(ferrule_dtype dtype, std::span<const int64_t> shape);
  /// Checks that `value` is writable and of this type.
  static OutputArray reuse(nb::handle value, ferrule_dtype dtype, const Role& role);

  std::span<const int64_t> shape() const;
  /// Null if the runtime cannot write straight into it.
  ferrule_buffer buffer() const;
  void assign(const ferrule_tensor& value) const;

  nb::object array;
};

/// Throws if NumPy lacks the type.
void require_dtype(ferrule_dtype dtype);

bool is_python_number(nb::handle value);

/// A row-major array that takes over `data`.
nb::object adopt(ferrule_dtype dtype, std::span<const int64_t> shape, std::unique_ptr<std::byte[]> data);

/// Both copy.
nb::object to_numpy(const ferrule_tensor& tensor);
tools::Array to_array(nb::handle value, const Role& role, const ferrule_port* port = nullptr);

}  // namespace ferrule::python
