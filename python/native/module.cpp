// ferrule._native. The package checks and normalises its users' arguments before they come here.
#include <exception>
#include <new>

#include "arrays.h"
#include "bindings.h"
#include "custom.h"

namespace ferrule::python {
namespace {

void translate(const std::exception_ptr& thrown, void* error_type) {
  const auto raise = [&](const char* message) {
    PyErr_SetObject(static_cast<PyObject*>(error_type), to_python(message).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error.what());
  } catch (const std::bad_alloc&) {
    raise("not enough memory");
  }
}

void bind_all(nb::module_& module) {
  import_numpy();
  const nb::object error_type = checked(PyErr_NewExceptionWithDoc(
      "ferrule.Error", "The base of every error that Ferrule raises.", nullptr, nullptr));
  module.attr("Error") = error_type;
  nb::register_exception_translator(translate, error_type.inc_ref().ptr());
  // Programs that users keep in globals are alive at exit by design.
  nb::set_leak_warnings(false);

  module.attr("version") = ferrule_version();
  module.def("usable_cores", ferrule_usable_cores);
  module.def("available_isas", [] {
    nb::list names;
    for (size_t i = 0; ferrule_available_isa(i) != nullptr; ++i) names.append(ferrule_available_isa(i));
    return names;
  });
  bind_program(module);
  bind_builder(module);
  bind_custom(module);
  bind_exported(module);
  bind_edge(module);
  bind_export(module);
  bind_instance(module);
  bind_runners(module);
  bind_source(module);
  bind_tools(module);
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_native, module) { ferrule::python::bind_all(module); }
