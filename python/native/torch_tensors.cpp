#include "torch_tensors.h"

#include <algorithm>
#include <string_view>

#include "ports.h"

namespace ferrule::python {
namespace {

nb::object from_torch(const char* name) { return nb::module_::import_("torch").attr(name); }

}  // namespace

bool is_torch_tensor(nb::handle value) {
  for (const PyTypeObject* type = Py_TYPE(value.ptr()); type != nullptr; type = type->tp_base) {
    if (std::string_view(type->tp_name) == "torch._C.TensorBase") return true;
  }
  return false;
}

bool holds_torch_tensor(nb::handle arrays) {
  const nb::object entries = as_dict_or_list(arrays, "inputs");
  if (!PyDict_Check(entries.ptr())) {
    PyObject** items = PySequence_Fast_ITEMS(entries.ptr());
    return std::any_of(items, items + PySequence_Fast_GET_SIZE(entries.ptr()), is_torch_tensor);
  }
  PyObject* value = nullptr;
  for (Py_ssize_t place = 0; PyDict_Next(entries.ptr(), &place, nullptr, &value) != 0;) {
    if (is_torch_tensor(value)) return true;
  }
  return false;
}

// NumPy and torch each have a bfloat16 that the other does not know, so it crosses as integers.

nb::object as_torch(nb::handle array) {
  const nb::object from_numpy = from_torch("from_numpy");
  if (nb::cast<char>(array.attr("dtype").attr("kind")) != 'V') return from_numpy(array);
  return from_numpy(array.attr("view")("int16")).attr("view")(from_torch("bfloat16"));
}

nb::object torch_as_numpy(nb::handle tensor) {
  const nb::object from_dlpack = nb::module_::import_("numpy").attr("from_dlpack");
  if (!nb::object(tensor.attr("dtype")).is(from_torch("bfloat16"))) return from_dlpack(tensor);
  return from_dlpack(tensor.attr("view")(from_torch("int16")))
      .attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
}

nb::object plain_tensor(nb::handle tensor) {
  const bool is_plain =
      !nb::cast<bool>(tensor.attr("requires_grad")) && !nb::cast<bool>(tensor.attr("is_neg")());
  return is_plain ? nb::borrow(tensor) : tensor.attr("detach")().attr("resolve_neg")();
}

}  // namespace ferrule::python
