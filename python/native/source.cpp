// What can be said of models without compiling one.
#include <variant>

#include "bindings.h"
#include "compile_arguments.h"
#include "import/aten/operators.h"
#include "import/import.h"
#include "import/onnx/element_types.h"
#include "import/onnx/model.h"
#include "import/onnx/operators.h"
#include "import/source_file.h"
#include "ir/budget.h"
#include "ir/error.h"

namespace ferrule::python {
namespace {

/// None if even the rank is unknown, and so is a size with neither value nor name.
nb::object describe_shape(const std::optional<std::vector<Extent>>& extents) {
  if (!extents) return nb::none();
  nb::list shape;
  for (const Extent& extent : *extents) {
    const auto* name = std::get_if<std::string>(&extent);
    shape.append(name == nullptr ? nb::int_(std::get<int64_t>(extent))
                 : name->empty() ? nb::none()
                                 : to_python(*name));
  }
  return shape;
}

/// The name, the element type or else the container, and the shape.
nb::tuple describe_value(const onnx::ValueDef& value) {
  const DType dtype = onnx::find_dtype(value.element_type);
  const std::string type = !value.container.empty() ? std::string(value.container)
                           : dtype != DType::kNone  ? ferrule_dtype_name(static_cast<ferrule_dtype>(dtype))
                                                    : onnx::element_type_name(value.element_type);
  return nb::make_tuple(to_python(value.name), to_python(type), describe_shape(value.shape));
}

nb::dict as_dict(const std::vector<std::pair<std::string, std::string>>& entries) {
  nb::dict dict;
  for (const auto& [key, value] : entries) dict[to_python(key)] = to_python(value);
  return dict;
}

/// Returns the inputs, those inputs that have a default, the outputs, the origin and the metadata.
nb::tuple declarations_in(const SourceFile& file) {
  const onnx::ModelDef model = without_gil([&] { return onnx::read_model(file.bytes); });
  nb::set initialized;
  for (const onnx::TensorDef& tensor : model.graph.initializers) initialized.add(to_python(tensor.name));
  nb::list inputs;
  nb::list defaults;
  nb::list outputs;
  for (const onnx::ValueDef& input : model.graph.inputs) {
    (initialized.contains(to_python(input.name)) ? defaults : inputs).append(describe_value(input));
  }
  for (const onnx::ValueDef& output : model.graph.outputs) outputs.append(describe_value(output));
  return nb::make_tuple(inputs, defaults, outputs, as_dict(model.origin), as_dict(model.metadata));
}

nb::tuple read_declarations(nb::handle model) {
  const nb::object path = model.attr("path");
  if (path.is_none()) return declarations_in({{}, span_of(nb::cast<nb::bytes>(model.attr("data"))), {}});
  try {
    return declarations_in(SourceFile::map(to_text(path)));
  } catch (const Error& error) {
    throw within(printable(to_text(path)), error);
  }
}

/// One empty name where the format has none for its methods.
nb::list source_entries(nb::handle model, nb::handle options) {
  const Source source = source_of(model, options);
  const Budget budget(options_of(options).limits, nullptr);
  nb::list entries;
  for (const Source& part : one_for_each_method({&source, 1})) entries.append(to_python(part.entry));
  return entries;
}

/// For any format. Returns the inputs, each with whether it has a default; the outputs; and the states that
/// the model itself holds.
nb::tuple describe_source(nb::handle model, nb::handle given_options) {
  const Source source = source_of(model, given_options);
  const CompileOptions options = options_of(given_options);
  const Budget budget(options.limits, options.should_stop);
  const std::unique_ptr<SourceModel> opened = without_gil([&] { return open_source(source, options); });
  nb::list inputs;
  nb::list outputs;
  nb::list states;
  for (const DeclaredInput& input : opened->inputs()) {
    const char* type = ferrule_dtype_name(static_cast<ferrule_dtype>(input.dtype));
    inputs.append(
        nb::make_tuple(to_python(input.name), type, describe_shape(input.shape), input.has_default));
  }
  for (const std::string& output : opened->outputs()) outputs.append(to_python(output));
  for (const DeclaredState& state : opened->states()) states.append(to_python(state.input));
  return nb::make_tuple(inputs, outputs, states);
}

/// A row for each operator: its domain, its family, its name and its oldest version.
nb::list list_operators() {
  nb::list rows;
  for (const onnx::Family* family : onnx::operator_families()) {
    for (const onnx::Operator& row : family->operators) {
      rows.append(nb::make_tuple(to_python(family->domain), to_python(family->title), to_python(row.name),
                                 row.first_opset));
    }
  }
  return rows;
}

/// A row for each overload: its family and its schema.
nb::list list_aten_operators() {
  nb::list rows;
  for (const aten::Family* family : aten::operator_families()) {
    for (const aten::Row& row : family->rows)
      rows.append(nb::make_tuple(to_python(family->title), to_python(row.schema)));
  }
  return rows;
}

}  // namespace

void bind_source(nb::module_& module) {
  module.def("read_declarations", &read_declarations);
  module.def("source_entries", &source_entries);
  module.def("describe_source", &describe_source);
  module.def("onnx_operators", &list_operators);
  module.def("aten_operators", &list_aten_operators);
  module.attr("onnx_opsets") = nb::make_tuple(onnx::kOldestOpset, onnx::kNewestOpset);
}

}  // namespace ferrule::python
