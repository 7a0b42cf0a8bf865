// NumPy's own C interface is used because it is several times quicker than DLPack for small arrays.
#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <type_traits>

#include "base/dtype.h"
#include "tools/wording.h"
#include "torch_tensors.h"

namespace ferrule::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>, "shapes are passed to NumPy as they are");

using nb::dlpack::dtype_code;

struct TypeRow {
  ferrule_dtype dtype;
  int numpy_number;
  dtype_code dlpack_code;
};

constexpr TypeRow kTypes[] = {
    {FERRULE_FLOAT32, NPY_FLOAT32, dtype_code::Float}, {FERRULE_INT64, NPY_INT64, dtype_code::Int},
    {FERRULE_INT32, NPY_INT32, dtype_code::Int},       {FERRULE_BOOL, NPY_BOOL, dtype_code::Bool},
    {FERRULE_UINT8, NPY_UINT8, dtype_code::UInt},      {FERRULE_INT8, NPY_INT8, dtype_code::Int},
    {FERRULE_UINT16, NPY_UINT16, dtype_code::UInt},    {FERRULE_INT16, NPY_INT16, dtype_code::Int},
    {FERRULE_UINT32, NPY_UINT32, dtype_code::UInt},    {FERRULE_UINT64, NPY_UINT64, dtype_code::UInt},
    {FERRULE_FLOAT16, NPY_FLOAT16, dtype_code::Float}, {FERRULE_FLOAT64, NPY_FLOAT64, dtype_code::Float},
    {FERRULE_BFLOAT16, NPY_NOTYPE, dtype_code::Bfloat}};

PyArrayObject* as_numpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// A new reference, since NumPy's constructors take it over.
PyArray_Descr* new_descriptor(ferrule_dtype dtype) {
  if (dtype != FERRULE_BFLOAT16) {
    return PyArray_DescrFromType(std::ranges::find(kTypes, dtype, &TypeRow::dtype)->numpy_number);
  }
  PyArray_Descr* descriptor = nullptr;
  try {
    const nb::object type = nb::module_::import_("ml_dtypes").attr("bfloat16");
    if (PyArray_DescrConverter(type.ptr(), &descriptor) == 0) throw nb::python_error();
  } catch (const nb::python_error&) {
    throw Error("NumPy has no bfloat16 of its own: pip install ml_dtypes", FERRULE_UNSUPPORTED);
  }
  return descriptor;
}

ferrule_dtype dtype_of(PyArrayObject* array, const Role& role) {
  const int number = PyArray_TYPE(array);
  for (const TypeRow& row : kTypes) {
    if (row.numpy_number == number) return row.dtype;
  }
  if (number == NPY_LONGLONG) return FERRULE_INT64;
  if (number == NPY_ULONGLONG) return FERRULE_UINT64;
  PyArray_Descr* descriptor = PyArray_DESCR(array);
  if (std::string_view(descriptor->typeobj->tp_name) == "ml_dtypes.bfloat16") return FERRULE_BFLOAT16;
  const std::string name = to_text(nb::str(nb::handle(reinterpret_cast<PyObject*>(descriptor))));
  throw Error(role.text() + " holds " + tools::printable(name) +
              ", which is not a type that a model can take");
}

std::string python_type(nb::handle value) { return tools::printable(Py_TYPE(value.ptr())->tp_name); }

void check_rank(size_t rank, const Role& role) {
  if (rank > FERRULE_MAX_RANK) {
    throw Error(role.text() + " has " + std::to_string(rank) + " axes, and a model can take at most " +
                std::to_string(FERRULE_MAX_RANK));
  }
}

nb::object number_as_array(nb::handle value, const Role& role, ferrule_dtype dtype) {
  const bool is_bool = PyBool_Check(value.ptr());
  const bool is_int = !is_bool && PyLong_Check(value.ptr());
  const auto wanted = static_cast<DType>(dtype);
  const std::string refusal = role.text() + " must be " + ferrule_dtype_name(dtype) + ", but is a Python ";
  if (!(is_bool ? wanted == DType::kBool : is_int ? is_integer(wanted) : is_float(wanted))) {
    throw Error(refusal + python_type(value));
  }
  if (is_int) {
    const nb::object range = nb::module_::import_("numpy").attr("iinfo")(ferrule_dtype_name(dtype));
    if (nb::borrow(value) < nb::object(range.attr("min")) ||
        nb::borrow(value) > nb::object(range.attr("max"))) {
      throw Error(refusal + "int that does not fit");
    }
  }
  return checked(PyArray_FromAny(value.ptr(), new_descriptor(dtype), 0, 0, 0, nullptr));
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

void require_dtype(ferrule_dtype dtype) { Py_DECREF(new_descriptor(dtype)); }

bool is_python_number(nb::handle value) { return PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()); }

std::string Role::text() const { return kind + (' ' + tools::in_quotes(name)); }

ferrule_tensor BorrowedArray::borrow(nb::handle value, const Role& role, const ferrule_port* port) {
  if (PyArray_Check(value.ptr())) return borrow_numpy(nb::borrow(value), role);
  if (PyArray_IsScalar(value.ptr(), Generic)) {
    return borrow_numpy(checked(PyArray_FromScalar(value.ptr(), nullptr)), role);
  }
  if (port != nullptr && is_python_number(value))
    return borrow_numpy(number_as_array(value, role, port->dtype), role);
  return borrow_dlpack(is_torch_tensor(value) ? plain_tensor(value) : nb::borrow(value), role);
}

ferrule_tensor BorrowedArray::borrow_numpy(nb::object array, const Role& role) {
  const ferrule_dtype dtype = dtype_of(as_numpy(array), role);
  if (PyArray_ISBYTESWAPPED(as_numpy(array))) {
    array = checked(PyArray_FromArray(as_numpy(array), new_descriptor(dtype), NPY_ARRAY_C_CONTIGUOUS));
  }
  array_ = std::move(array);
  PyArrayObject* native = as_numpy(array_);
  const auto rank = static_cast<size_t>(PyArray_NDIM(native));
  check_rank(rank, role);
  std::copy_n(PyArray_DIMS(native), rank, shape_);
  if (PyArray_IS_C_CONTIGUOUS(native)) return {PyArray_DATA(native), dtype, rank, shape_, nullptr};
  std::copy_n(PyArray_STRIDES(native), rank, strides_);
  return {PyArray_DATA(native), dtype, rank, shape_, strides_};
}

ferrule_tensor BorrowedArray::borrow_dlpack(nb::handle value, const Role& role) {
  if (!nb::hasattr(value, "__dlpack__")) {
    throw Error(role.text() + " must be a NumPy or DLPack array, but is of type " + python_type(value));
  }
  if (!nb::try_cast(value, foreign_, false)) {
    throw Error(role.text() + " is a " + python_type(value) +
                " that cannot be read through DLPack: it must be dense, and in the CPU's memory");
  }
  const nb::dlpack::dtype type = foreign_.dtype();
  const TypeRow* row = std::ranges::find_if(kTypes, [&](const TypeRow& candidate) {
    return static_cast<uint8_t>(candidate.dlpack_code) == type.code && type.lanes == 1 &&
           8 * ferrule_dtype_size(candidate.dtype) == type.bits;
  });
  if (row == std::end(kTypes)) throw Error(role.text() + " holds a type that a model cannot take");
  check_rank(foreign_.ndim(), role);
  for (size_t axis = 0; axis < foreign_.ndim(); ++axis) {
    shape_[axis] = foreign_.shape_ptr()[axis];
    strides_[axis] = foreign_.stride(axis) * static_cast<int64_t>(foreign_.itemsize());
  }
  return {foreign_.data(), row->dtype, foreign_.ndim(), shape_, strides_};
}

void BorrowedArray::release() {
  array_.reset();
  if (foreign_.is_valid()) foreign_ = {};
}

OutputArray OutputArray::fresh(ferrule_dtype dtype, std::span<const int64_t> shape) {
  PyObject* array = PyArray_NewFromDescr(&PyArray_Type, new_descriptor(dtype), static_cast<int>(shape.size()),
                                         shape.data(), nullptr, nullptr, 0, nullptr);
  if (array == nullptr) {
    PyErr_Clear();
    throw Error("not enough memory for an array of shape " + tools::shape_text(shape), FERRULE_OUT_OF_MEMORY);
  }
  return {nb::steal(array)};
}

OutputArray OutputArray::reuse(nb::handle value, ferrule_dtype dtype, const Role& role) {
  OutputArray output{nb::borrow(value)};
  if (!PyArray_Check(value.ptr())) {
    try {
      output.array = is_torch_tensor(value) ? torch_as_numpy(value)
                                            : nb::module_::import_("numpy").attr("from_dlpack")(value);
    } catch (const nb::python_error&) {
      if (is_torch_tensor(value))
        throw Error(role.text() + " must be dense, in the CPU's memory, and need no gradient");
      throw Error(role.text() + " must be a NumPy or DLPack array, but is of type " + python_type(value));
    }
  }
  const ferrule_dtype actual = dtype_of(as_numpy(output.array), role);
  if (actual != dtype) {
    throw Error(role.text() + " must be " + ferrule_dtype_name(dtype) + ", but is " +
                ferrule_dtype_name(actual));
  }
  if (!PyArray_ISWRITEABLE(as_numpy(output.array))) throw Error(role.text() + " is read-only");
  return output;
}

std::span<const int64_t> OutputArray::shape() const {
  return {PyArray_DIMS(as_numpy(array)), static_cast<size_t>(PyArray_NDIM(as_numpy(array)))};
}

ferrule_buffer OutputArray::buffer() const {
  PyArrayObject* native = as_numpy(array);
  if (!PyArray_IS_C_CONTIGUOUS(native) || PyArray_ISBYTESWAPPED(native)) return {};
  auto bytes = static_cast<size_t>(PyArray_ITEMSIZE(native));
  for (const int64_t size : shape()) bytes *= static_cast<size_t>(size);
  return {PyArray_DATA(native), bytes};
}

void OutputArray::assign(const ferrule_tensor& value) const {
  if (element_count(value) == 0) return;
  const nb::object view = checked(
      PyArray_NewFromDescr(&PyArray_Type, new_descriptor(value.dtype), static_cast<int>(value.rank),
                           value.shape, value.byte_strides, const_cast<void*>(value.data), 0, nullptr));
  if (PyArray_CopyInto(as_numpy(array), as_numpy(view)) < 0) throw nb::python_error();
}

nb::object adopt(ferrule_dtype dtype, std::span<const int64_t> shape, std::unique_ptr<std::byte[]> data) {
  if (data == nullptr) return OutputArray::fresh(dtype, shape).array;
  nb::capsule owner(data.get(), [](void* bytes) noexcept { delete[] static_cast<std::byte*>(bytes); });
  std::byte* elements = data.release();
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, new_descriptor(dtype), static_cast<int>(shape.size()),
                                   shape.data(), nullptr, elements, NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_numpy(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

nb::object to_numpy(const ferrule_tensor& tensor) {
  const OutputArray output = OutputArray::fresh(tensor.dtype, {tensor.shape, tensor.rank});
  output.assign(tensor);
  return output.array;
}

tools::Array to_array(nb::handle value, const Role& role, const ferrule_port* port) {
  BorrowedArray borrowed;
  return tools::Array::copy_of(borrowed.borrow(value, role, port));
}

}  // namespace ferrule::python
