#include "ports.h"

#include <algorithm>

#include "tools/wording.h"

namespace ferrule::python {
namespace {

std::string names_of(const Ports& ports) {
  std::vector<std::string> quoted;
  for (const Port& port : ports.list) quoted.push_back(tools::in_quotes(port.info.name));
  return quoted.empty() ? "none" : tools::joined(quoted, ", ");
}

const char* noun_of(ferrule_port_kind kind) {
  return kind == FERRULE_INPUT ? "input" : kind == FERRULE_OUTPUT ? "output" : "state";
}

void match_names(const Ports& ports, nb::handle arrays, std::span<nb::object> given) {
  Py_ssize_t found = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    given[i] = nb::borrow(PyDict_GetItem(arrays.ptr(), ports.list[i].name.ptr()));
    found += given[i].is_valid() ? 1 : 0;
  }
  if (found == PyDict_GET_SIZE(arrays.ptr())) return;
  for (const auto& [name, array] : nb::borrow<nb::dict>(arrays)) {
    const nb::handle key = name;
    if (std::ranges::none_of(ports.list, [&](const Port& port) { return port.name.equal(key); })) {
      throw Error(std::string("the model has no ") + noun_of(ports.kind) + ' ' +
                  tools::in_quotes(to_text(nb::str(key))) + "; it has: " + names_of(ports));
    }
  }
}

}  // namespace

nb::object as_dict_or_list(nb::handle arrays, const char* argument) {
  if (PyDict_Check(arrays.ptr()) || PyList_Check(arrays.ptr()) || PyTuple_Check(arrays.ptr()))
    return nb::borrow(arrays);
  if (nb::hasattr(arrays, "keys")) return nb::handle(&PyDict_Type)(arrays);
  throw Error(std::string(argument) + " must be a dict by name or a list in order, but is of type " +
              tools::printable(Py_TYPE(arrays.ptr())->tp_name));
}

Ports::Ports(const Program& program, size_t method, ferrule_port_kind kind) : kind(kind) {
  for (const ferrule_port& port : program.ports(kind, method)) {
    PyObject* name = to_python(port.name).release().ptr();
    PyUnicode_InternInPlace(&name);
    list.push_back({port, nb::steal(name)});
  }
}

void Ports::match(nb::handle arrays, const char* argument, std::span<nb::object> given) const {
  const nb::object entries = as_dict_or_list(arrays, argument);
  if (PyDict_Check(entries.ptr())) return match_names(*this, entries, given);
  const auto count = static_cast<size_t>(PySequence_Fast_GET_SIZE(entries.ptr()));
  if (count != list.size()) {
    throw Error(std::string(argument) + " is a list of " + std::to_string(count) + ", but the model needs " +
                std::to_string(list.size()) + ": " + names_of(*this));
  }
  for (size_t i = 0; i < count; ++i) given[i] = nb::borrow(PySequence_Fast_ITEMS(entries.ptr())[i]);
}

BorrowedInputs::BorrowedInputs(const Ports& ports)
    : ports_(ports), given_(ports.list.size()), borrowed_(ports.list.size()), tensors_(ports.list.size()) {}

std::span<const ferrule_tensor> BorrowedInputs::borrow(nb::handle inputs) {
  ports_.match(inputs, "inputs", given_);
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const ferrule_port& port = ports_.list[i].info;
    const Role role{"input", port.name};
    if (!given_[i].is_valid()) throw Error(role.text() + " is missing; the model needs: " + names_of(ports_));
    tensors_[i] = borrowed_[i].borrow(given_[i], role, &port);
  }
  return tensors_;
}

void BorrowedInputs::release() {
  for (nb::object& given : given_) given.reset();
  for (BorrowedArray& borrowed : borrowed_) borrowed.release();
}

}  // namespace ferrule::python
