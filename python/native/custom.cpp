#include "custom.h"

#include <string>
#include <variant>

#include "arrays.h"
#include "builder/overloads.h"

namespace ferrule::python {
namespace {

using custom::Size;

/// Runs Python code for a thread that need not hold the GIL. No Python error leaves it.
template <class Work>
auto with_python(const Work& work) {
  const nb::gil_scoped_acquire acquire;
  try {
    return work();
  } catch (const nb::python_error& error) {
    // It would otherwise end as an ordinary failure, which a caller may try again.
    if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    throw Error(error.matches(PyExc_KeyboardInterrupt) ? "it was interrupted"
                                                       : to_text(nb::str(error.value())));
  }
}

ferrule_dtype dtype_named(nb::handle name) {
  return static_cast<ferrule_dtype>(aten::dtype_named(to_text(name)));
}

nb::object numpy_dtype(ferrule_dtype dtype) { return OutputArray::fresh(dtype, {}).array.attr("dtype"); }

nb::object shown(const Size& size) { return size.fixed() ? nb::int_(*size.fixed()) : nb::cast(size); }

Size to_size(nb::handle given) {
  if (nb::isinstance<Size>(given)) return nb::cast<Size>(given);
  int64_t fixed = 0;
  if (PyIndex_Check(given.ptr()) == 0 || !nb::try_cast(checked(PyNumber_Index(given.ptr())), fixed))
    throw Error("a size must be an integer or a formula, but is " + to_text(nb::repr(given)));
  return fixed;
}

/// The element type and the shape.
nb::tuple shown(const custom::Type& type) {
  nb::list shape;
  for (const Size& extent : type.shape) shape.append(shown(extent));
  return nb::make_tuple(numpy_dtype(type.dtype), nb::tuple(shape));
}

template <class T>
nb::object as_tuple(std::span<const T> numbers) {
  nb::list list;
  for (const T number : numbers) list.append(number);
  return nb::tuple(list);
}

nb::object shown(const ferrule_attribute& attribute) {
  switch (attribute.kind) {
    case FERRULE_ATTRIBUTE_BOOL:
      return nb::bool_(attribute.integers[0] != 0);
    case FERRULE_ATTRIBUTE_INTEGER:
      return nb::int_(attribute.integers[0]);
    case FERRULE_ATTRIBUTE_DTYPE:
      return numpy_dtype(static_cast<ferrule_dtype>(attribute.integers[0]));
    case FERRULE_ATTRIBUTE_INTEGERS:
      return as_tuple(std::span(attribute.integers, attribute.count));
    case FERRULE_ATTRIBUTE_REAL:
      return nb::float_(attribute.reals[0]);
    case FERRULE_ATTRIBUTE_REALS:
      return as_tuple(std::span(attribute.reals, attribute.count));
    case FERRULE_ATTRIBUTE_TEXT:
      return to_python({attribute.text, attribute.count});
    default:
      return nb::none();
  }
}

nb::dict shown(const custom::Attributes& attributes) {
  const auto convert = []<class T>(const T& value) -> nb::object {
    if constexpr (std::is_same_v<T, std::monostate>) {
      return nb::none();
    } else if constexpr (std::is_same_v<T, std::string>) {
      return to_python(value);
    } else if constexpr (std::is_same_v<T, ferrule_dtype>) {
      return numpy_dtype(value);
    } else if constexpr (std::is_class_v<T>) {
      return as_tuple(std::span(value));
    } else {
      return nb::cast(value);
    }
  };
  nb::dict dict;
  for (const auto& [name, attribute] : attributes) dict[to_python(name)] = std::visit(convert, attribute);
  return dict;
}

nb::object numpy_view(const ferrule_tensor& tensor, bool is_writable) {
  // An empty tensor may have no address.
  const size_t bytes = element_count(tensor) * ferrule_dtype_size(tensor.dtype);
  const std::span shape(tensor.shape, tensor.rank);
  if (bytes == 0) return OutputArray::fresh(tensor.dtype, shape).array;
  const nb::object memory = checked(
      PyMemoryView_FromMemory(static_cast<char*>(const_cast<void*>(tensor.data)),
                              static_cast<Py_ssize_t>(bytes), is_writable ? PyBUF_WRITE : PyBUF_READ));
  return nb::module_::import_("numpy").attr("ndarray")(as_tuple(shape), numpy_dtype(tensor.dtype), memory);
}

void call_kernel(nb::handle kernel, const ferrule_kernel_call& call) {
  nb::list inputs;
  nb::list outputs;
  nb::dict attributes;
  for (const ferrule_tensor& input : std::span(call.inputs, call.input_count))
    inputs.append(ferrule_dtype_name(input.dtype) != nullptr ? numpy_view(input, /*is_writable=*/false)
                                                             : nb::none());
  for (const ferrule_kernel_output& output : std::span(call.outputs, call.output_count))
    outputs.append(numpy_view({output.data, output.dtype, output.rank, output.shape}, /*is_writable=*/true));
  for (const ferrule_attribute& attribute : std::span(call.attributes, call.attribute_count))
    attributes[to_python(attribute.name)] = shown(attribute);
  kernel(inputs, outputs, attributes);

  const auto keeps_a_view = [&] {
    for (size_t i = 0; i < call.input_count; ++i) {
      PyObject* view = PyList_GET_ITEM(inputs.ptr(), i);
      if (view != Py_None && Py_REFCNT(view) > 1) return true;
    }
    return false;
  };
  if (!keeps_a_view()) return;
  PyGC_Collect();
  if (keeps_a_view())
    throw Error("the kernel has kept an input, whose memory lasts only for the call: keep a copy");
}

const char* run_kernel(void* kernel, const ferrule_kernel_call* call) {
  thread_local std::string message;
  if (!nb::is_alive()) return "Python has exited";
  try {
    with_python([&] { call_kernel(static_cast<PyObject*>(kernel), *call); });
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

std::vector<custom::Type> call_size_rule(nb::handle rule, std::span<const std::optional<custom::Type>> inputs,
                                         const custom::Attributes& attributes) {
  nb::list given;
  for (const auto& input : inputs) given.append(input ? nb::object(shown(*input)) : nb::none());
  std::vector<custom::Type> types;
  for (const nb::handle result : rule(given, shown(attributes))) {
    custom::Type& type = types.emplace_back(custom::Type{dtype_named(result[0])});
    for (const nb::handle extent : nb::object(result[1])) type.shape.push_back(to_size(extent));
  }
  return types;
}

void register_operator(nb::handle schema, nb::handle sizes, nb::handle kernel) {
  const auto rule = [sizes](auto inputs, const custom::Attributes& attributes) {
    return with_python([&] { return call_size_rule(sizes, inputs, attributes); });
  };
  custom::register_operator({to_text(schema), rule, kernel.is_none() ? nullptr : run_kernel, kernel.ptr()});
  // For good: a program that is loaded may call them whatever is registered later.
  sizes.inc_ref();
  kernel.inc_ref();
}

/// An element type comes as its name, in a tuple.
custom::Argument argument_of(nb::handle given) {
  if (given.is_none()) return std::monostate();
  if (PyBool_Check(given.ptr())) return given.ptr() == Py_True;
  if (PyFloat_Check(given.ptr())) return nb::cast<double>(given);
  if (nb::isinstance<nb::str>(given)) return to_text(given);
  if (nb::isinstance<custom::Value>(given)) return nb::cast<custom::Value>(given);
  if (nb::isinstance<nb::tuple>(given)) return dtype_named(given[0]);
  if (!nb::isinstance<nb::list>(given)) return to_size(given);
  custom::Argument::List list;
  for (const nb::handle element : given) list.push_back(argument_of(element));
  return list;
}

template <class T>
nb::object optional_of(const std::optional<T>& item) {
  return item ? nb::cast(*item) : nb::none();
}

template <class T>
nb::list list_from(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) {
    if constexpr (requires { item.has_value(); }) {
      list.append(optional_of(item));
    } else {
      list.append(nb::cast(item));
    }
  }
  return list;
}

void bind_sizes(nb::module_& module) {
  using Operation = Size (*)(const Size&, const Size&);
  nb::class_<Size> size(module, "Size", "A size that varies, as a formula over the model's dimensions.");
  const auto define = [&](const char* name, const char* reflected, Operation operation) {
    size.def(name, [operation](const Size& a, nb::handle b) { return shown(operation(a, to_size(b))); });
    size.def(reflected, [operation](const Size& b, nb::handle a) { return shown(operation(to_size(a), b)); });
  };
  define("__add__", "__radd__", custom::operator+);
  define("__sub__", "__rsub__", custom::operator-);
  define("__mul__", "__rmul__", custom::operator*);
  define("__floordiv__", "__rfloordiv__", custom::operator/);
  size.def(
          "__eq__",
          [](const Size& a, nb::handle b) { return nb::isinstance<Size>(b) && a == nb::cast<Size>(b); },
          nb::arg().none())
      .def("__hash__", [](const Size& a) { return nb::hash(to_python(a.to_string())); })
      .def("__bool__",
           [](const Size& /*a*/) -> bool { throw Error("a size that varies is neither true nor false"); })
      .def("__repr__", [](const Size& a) { return to_python(a.to_string()); });
  module.def("minimum_size",
             [](nb::handle a, nb::handle b) { return shown(minimum(to_size(a), to_size(b))); });
  module.def("maximum_size",
             [](nb::handle a, nb::handle b) { return shown(maximum(to_size(a), to_size(b))); });
  module.def("require_equal_sizes", [](nb::handle a, nb::handle b, nb::handle what) {
    return shown(require_equal(to_size(a), to_size(b), to_text(what)));
  });
}

void bind_graph_view(nb::module_& module) {
  using custom::Node;
  using custom::Rewriter;
  using custom::Value;
  nb::class_<Value>(module, "GraphValue", "A tensor of the graph that a pass is rewriting.")
      .def_prop_ro("dtype", [](const Value& value) { return numpy_dtype(value.type().dtype); })
      .def_prop_ro("shape", [](const Value& value) { return nb::object(shown(value.type())[1]); })
      .def_prop_ro("producer", [](const Value& value) { return optional_of(value.producer()); })
      .def_prop_ro("users", [](const Value& value) { return list_from(value.users()); })
      .def_prop_ro("is_result", &Value::is_result)
      .def_prop_ro(
          "constant",
          [](const Value& value) {
            const std::optional<ConstantInput> held = value.constant();
            return held ? to_numpy({held->bytes.data(), held->dtype, held->shape.size(), held->shape.data()})
                        : nb::none();
          })
      .def(
          "__eq__",
          [](const Value& a, nb::handle b) { return nb::isinstance<Value>(b) && a == nb::cast<Value>(b); },
          nb::arg().none())
      .def("__hash__", &Value::id);
  nb::class_<Node>(module, "GraphNode", "A node of the graph that a pass is rewriting.")
      .def_prop_ro("op", [](const Node& node) { return to_python(node.op()); })
      .def_prop_ro("attributes", [](const Node& node) { return shown(node.attributes()); })
      .def_prop_ro("inputs", [](const Node& node) { return list_from(node.inputs()); })
      .def_prop_ro("outputs", [](const Node& node) { return list_from(node.outputs()); })
      .def_prop_ro("source_name", [](const Node& node) { return to_python(node.source_name()); })
      .def_prop_ro("source_op", [](const Node& node) { return to_python(node.source_op()); });
  nb::class_<Rewriter>(module, "GraphRewriter")
      .def("call",
           [](const Rewriter& rewriter, nb::handle target, const nb::list& arguments,
              const nb::dict& keywords) {
             std::vector<std::pair<std::string, custom::Argument>> named;
             for (const auto& [name, given] : keywords) named.emplace_back(to_text(name), argument_of(given));
             return list_from(rewriter.call(
                 to_text(target), std::get<custom::Argument::List>(argument_of(arguments).value), named));
           })
      .def("constant", [](const Rewriter& rewriter, nb::handle array) {
        BorrowedArray borrowed;
        return rewriter.constant(borrowed.borrow(array, {"constant", "of a pass"}));
      });
}

}  // namespace

std::vector<custom::Pass> passes_of(nb::handle given) {
  std::vector<custom::Pass> passes;
  for (const nb::handle pass : given) {
    const auto rule = [pass](const custom::Node& node, const custom::Rewriter& rewriter) {
      return with_python([&] {
        std::vector<custom::Value> values;
        for (const nb::handle value : pass.attr("_apply")(custom::Node(node), custom::Rewriter(rewriter)))
          values.push_back(nb::cast<custom::Value>(value));
        return values;
      });
    };
    passes.push_back({to_text(pass.attr("name")), rule, to_text(pass.attr("after"))});
  }
  return passes;
}

void bind_custom(nb::module_& module) {
  bind_sizes(module);
  bind_graph_view(module);
  module.def("register_operator", &register_operator, nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace ferrule::python
