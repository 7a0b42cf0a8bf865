// An ExportedProgram that is in memory.
#include "bindings.h"
#include "ferrule/program_builder.hpp"
#include "import/aten/operators.h"
#include "import/pt2/program.h"

namespace ferrule::python {
namespace {

SourceFile borrowed(nb::handle array) {
  auto view = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(array.ptr(), view.get(), PyBUF_SIMPLE) != 0) throw nb::python_error();
  const std::span bytes(static_cast<const std::byte*>(view->buf), static_cast<size_t>(view->len));
  const std::shared_ptr<Py_buffer> owner(view.release(), [](Py_buffer* taken) {
    const nb::gil_scoped_acquire acquire;
    PyBuffer_Release(std::unique_ptr<Py_buffer>(taken).get());
  });
  return {{}, bytes, owner};
}

/// Takes an archive's files by name. Returns the graph and the reader's warnings.
nb::tuple read_exported(const nb::dict& entries) {
  pt2::Archive archive;
  for (const auto& [name, array] : entries) archive.add(to_text(name), borrowed(array));
  nb::list warnings;
  const Warn warn = [&](const std::string& message) { warnings.append(to_python(message)); };
  AtenProgram graph(pt2::read_program(archive, "model", warn));
  return nb::make_tuple(std::move(graph), warnings);
}

}  // namespace

void bind_exported(nb::module_& module) {
  module.def("read_exported", &read_exported);
  module.def("has_aten_operator", [](nb::handle target) {
    return static_cast<bool>(aten::find_operator(aten::canonical_target(to_text(target))));
  });
}

}  // namespace ferrule::python
