// What the parts of the extension module share.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "ferrule/runtime.hpp"
#include "gil.h"

namespace ferrule::python {

/// Takes the new reference that a C API function returned, or throws the error that it set.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Names in a model need not be UTF-8. They make the round trip as Python's file names do.
inline nb::object to_python(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape"));
}

/// Of a str or a bytes.
inline std::string to_text(nb::handle text) {
  const auto bytes = nb::borrow<nb::bytes>(
      PyBytes_Check(text.ptr()) ? nb::borrow(text)
                                : checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

inline std::span<const std::byte> span_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

void bind_program(nb::module_& module);
/// `settings` is None or a DelegateSettings. Either way, Ctrl-C can then end a call.
void set_delegate_options(nb::handle settings, InstanceOptions& options);

void bind_builder(nb::module_& module);
void bind_edge(nb::module_& module);
void bind_export(nb::module_& module);
void bind_exported(nb::module_& module);
void bind_instance(nb::module_& module);
void bind_runners(nb::module_& module);
void bind_source(nb::module_& module);
void bind_tools(nb::module_& module);

}  // namespace ferrule::python
