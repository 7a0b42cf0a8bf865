// ProgramBuilder, and the programs of PyTorch's operators that it and the exporter give.
#include <string>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "builder/dialect.h"
#include "builder/overloads.h"
#include "extents.h"
#include "ferrule/program_builder.hpp"

namespace ferrule::python {
namespace {

using BuilderValue = ProgramBuilder::Value;

struct ElementType {
  ferrule_dtype dtype;
};

ferrule_dtype element_type(nb::handle name) {
  return static_cast<ferrule_dtype>(aten::dtype_named(to_text(name)));
}

template <class Range, class Convert>
nb::list list_from(const Range& range, Convert&& convert) {
  nb::list list;
  for (const auto& each : range) list.append(convert(each));
  return list;
}

nb::list shape_list(const std::vector<Extent>& shape) {
  return list_from(shape, [](const Extent& extent) {
    const auto* name = std::get_if<std::string>(&extent);
    return name != nullptr ? to_python(*name) : nb::int_(std::get<int64_t>(extent));
  });
}

nb::tuple describe_graph(const aten::Graph& graph);

/// What Python has no literal for is a pair of a tag and its contents.
nb::object describe_argument(const aten::Argument& argument) {
  if (const auto* flag = argument.as<bool>()) return nb::bool_(*flag);
  if (const auto* integer = argument.as<int64_t>()) return nb::int_(*integer);
  if (const auto* real = argument.as<double>()) return nb::float_(*real);
  if (const auto* text = argument.as<std::string>()) return to_python(*text);
  if (const auto* list = argument.as<aten::Argument::List>()) return list_from(*list, describe_argument);
  if (const auto* dtype = argument.as<DType>()) return nb::make_tuple("dtype", name_of(*dtype));
  if (const auto* reference = argument.as<aten::Reference>())
    return nb::make_tuple("reference", to_python(reference->name));
  if (const auto* graph = argument.as<std::shared_ptr<const aten::Graph>>())
    return nb::make_tuple("graph", describe_graph(**graph));
  return nb::none();
}

nb::tuple describe_node(const aten::Node& node) {
  nb::dict keywords;
  for (const auto& [name, argument] : node.keywords) keywords[to_python(name)] = describe_argument(argument);
  return nb::make_tuple(to_python(node.name), to_python(node.target),
                        list_from(node.arguments, describe_argument), keywords,
                        describe_argument(node.result));
}

nb::tuple describe_graph(const aten::Graph& graph) {
  return nb::make_tuple(list_from(graph.inputs, to_python), list_from(graph.nodes, describe_node),
                        list_from(graph.outputs, describe_argument));
}

/// Returns the graph, the inputs, the outputs and the bounds.
nb::tuple describe_program(const AtenProgram& given) {
  const aten::Program& program = *given.graph();
  const nb::list inputs = list_from(program.inputs, [](const aten::InputSpec& input) {
    return nb::make_tuple(static_cast<int>(input.kind), to_python(input.target), name_of(input.dtype),
                          shape_list(input.shape), input.is_number);
  });
  const nb::list outputs = list_from(program.outputs, [](const aten::OutputSpec& output) {
    return nb::make_tuple(static_cast<int>(output.kind), to_python(output.target));
  });
  nb::dict bounds;
  for (const auto& [name, range] : program.bounds)
    bounds[to_python(name)] = nb::make_tuple(range.min, range.max);
  return nb::make_tuple(describe_graph(program.graph), inputs, outputs, bounds);
}

nb::object input_tensor(const AtenProgram& program, size_t index) {
  const aten::InputSpec& input = program.graph()->inputs.at(index);
  if (!input.value) fail("{} has no value", in_quotes(input.target));
  const ir::Tensor dense = input.value->dense();
  return to_numpy({dense.data(), static_cast<ferrule_dtype>(dense.dtype()), dense.shape().size(),
                   dense.shape().data(), nullptr});
}

/// Returns the kind, the element type, the shape and the length.
nb::tuple describe_type(const BuilderValue& value) {
  constexpr const char* kKinds[] = {"none", "tensor", "bool", "int", "float", "list", "complex"};
  const BuilderValue::Type& type = value.type();
  const char* kind = kKinds[static_cast<size_t>(type.kind)];
  if (type.kind != BuilderValue::Kind::kTensor)
    return nb::make_tuple(kind, nb::none(), nb::none(), type.length);
  return nb::make_tuple(kind, ferrule_dtype_name(type.tensor.dtype), shape_list(type.tensor.shape), 0);
}

ProgramBuilder::Arguments arguments_of(nb::handle list);

ProgramBuilder::Argument argument_of(nb::handle given) {
  if (given.is_none()) return std::nullopt;
  if (nb::isinstance<nb::bool_>(given)) return nb::cast<bool>(given);
  if (nb::isinstance<nb::int_>(given)) return nb::cast<int64_t>(given);
  if (nb::isinstance<nb::float_>(given)) return nb::cast<double>(given);
  if (nb::isinstance<nb::str>(given)) return to_text(given);
  if (nb::isinstance<ElementType>(given)) return nb::cast<ElementType>(given).dtype;
  if (nb::isinstance<BuilderValue>(given)) return nb::cast<BuilderValue>(given);
  if (nb::isinstance<AtenProgram>(given)) return nb::cast<AtenProgram>(given);
  return arguments_of(given);
}

ProgramBuilder::Arguments arguments_of(nb::handle list) {
  ProgramBuilder::Arguments arguments;
  for (const nb::handle each : list) arguments.push_back(argument_of(each));
  return arguments;
}

std::vector<std::string> texts_of(nb::handle list) {
  std::vector<std::string> texts;
  for (const nb::handle text : list) texts.push_back(to_text(text));
  return texts;
}

BuilderValue add_input(ProgramBuilder& builder, nb::handle name, nb::handle dtype, const nb::list& shape,
                       const nb::dict& dims) {
  TensorSpec type{element_type(dtype)};
  for (const nb::handle size : shape) type.shape.push_back(extent_of(size));
  return builder.placeholder(to_text(name), type, bounds_of(dims));
}

BuilderValue add_tensor(ProgramBuilder& builder, nb::handle given_name, nb::handle value, int kind) {
  const std::string name = to_text(given_name);
  BorrowedArray array;
  return builder.placeholder(name, array.borrow(value, {"placeholder", name.c_str()}),
                             static_cast<InputKind>(kind));
}

BuilderValue call_named_operator(ProgramBuilder& builder, nb::handle op, const nb::list& args,
                                 const nb::dict& kwargs) {
  ProgramBuilder::Keywords keywords;
  for (const auto& [name, argument] : kwargs) keywords.emplace_back(to_text(name), argument_of(argument));
  return builder.call_operator(to_text(op), arguments_of(args), keywords);
}

BuilderValue call_compiled_program(ProgramBuilder& builder, const Program& program, const nb::list& given,
                                   size_t method) {
  std::vector<BuilderValue> inputs;
  for (const nb::handle input : given) inputs.push_back(nb::cast<BuilderValue>(input));
  return builder.call_program(program, inputs, method);
}

void set_outputs(ProgramBuilder& builder, const nb::list& given_values, const nb::list& given_kinds,
                 const nb::list& targets) {
  std::vector<BuilderValue> values;
  std::vector<OutputKind> kinds;
  for (const nb::handle value : given_values) values.push_back(nb::cast<BuilderValue>(value));
  for (const nb::handle kind : given_kinds) kinds.push_back(static_cast<OutputKind>(nb::cast<int>(kind)));
  builder.output(values, kinds, texts_of(targets));
}

}  // namespace

void bind_builder(nb::module_& module) {
  nb::class_<AtenProgram>(module, "AtenProgram")
      .def("describe", &describe_program)
      .def("tensor", &input_tensor)
      .def("text", [](const AtenProgram& program) { return to_python(program.to_string()); });
  nb::class_<BuilderValue>(module, "BuilderValue")
      .def("name", [](const BuilderValue& value) { return to_python(value.name()); })
      .def("type", &describe_type)
      .def("text", [](const BuilderValue& value) { return to_python(printable(value.type().text)); });
  nb::class_<ElementType>(module, "ElementType").def("__init__", [](ElementType* self, nb::handle name) {
    new (self) ElementType{element_type(name)};
  });
  nb::class_<ProgramBuilder>(module, "ProgramBuilder")
      .def("__init__",
           [](ProgramBuilder* self, int mode, const nb::list& exceptions) {
             new (self) ProgramBuilder(static_cast<IrMode>(mode), texts_of(exceptions));
           })
      .def("add_input", &add_input)
      .def("add_tensor", &add_tensor)
      .def("call_operator", &call_named_operator)
      .def("call_program", &call_compiled_program)
      .def("call_getitem", &ProgramBuilder::call_getitem)
      .def("output", &set_outputs)
      .def("get_program", &ProgramBuilder::get_program)
      .def("get_edge_program", &ProgramBuilder::get_edge_program);
  module.def("core_operators", [] { return list_from(aten::core_operators(), to_python); });
}

}  // namespace ferrule::python
