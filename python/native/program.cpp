#include <memory>
#include <optional>
#include <vector>

#include "arrays.h"
#include "base/user_limits.h"
#include "bindings.h"
#include "compile/atomic_file.h"
#include "compile_arguments.h"
#include "custom.h"
#include "extents.h"
#include "ferrule/compiler.hpp"
#include "ferrule/program_builder.hpp"
#include "ir/status_error.h"
#include "options/description.h"
#include "tools/option_fit.h"
#include "tools/progress.h"
#include "tools/summary.h"

namespace ferrule::python {
namespace {

ferrule_limits limits_of(nb::handle text) {
  ferrule_limits limits{};
  if (Status status; !parse_limits(to_text(text), limits, status)) throw to_error(status);
  return limits;
}

}  // namespace

CompileOptions options_of(nb::handle given) {
  CompileOptions options;
  options.limits = limits_of(given.attr("limits"));
  options.should_stop = [] { return ReleasedGil::is_interrupted() != 0; };
  for (const auto& [name, shape] : nb::cast<nb::dict>(given.attr("shapes"))) {
    std::vector<Extent>& extents = options.shapes[to_text(name)];
    for (const nb::handle size : shape) extents.push_back(extent_of(size));
  }
  options.dims = bounds_of(nb::cast<nb::dict>(given.attr("dims")));
  for (const auto& [key, value] : nb::cast<nb::dict>(given.attr("constants"))) {
    const std::string name = to_text(key);
    tools::Array array = to_array(value, {"constant", name.c_str()});
    options.constants[name] = {array.dtype, std::move(array.shape), std::move(array.bytes)};
  }
  for (const nb::handle name : given.attr("outputs")) options.outputs.push_back(to_text(name));
  for (const auto& [output, input] : nb::cast<nb::dict>(given.attr("state"))) {
    options.state.emplace_back(to_text(output), to_text(input));
  }
  for (const auto& [input, axis] : nb::cast<nb::dict>(given.attr("stream")))
    options.stream[to_text(input)] = nb::cast<int64_t>(axis);
  options.sample_rate = nb::cast<uint32_t>(given.attr("sample_rate"));
  for (const nb::handle name : given.attr("backends")) options.backends.push_back(to_text(name));
  for (const auto& [pattern, backend] : nb::cast<nb::dict>(given.attr("place")))
    options.place.emplace_back(to_text(pattern), to_text(backend));
  options.fallback = nb::cast<bool>(given.attr("fallback"));
  options.precision = to_text(given.attr("precision"));
  options.mask = to_text(given.attr("mask"));
  options.pack = nb::cast<bool>(given.attr("pack"));
  options.pool = to_text(given.attr("pool"));
  options.normalize = nb::cast<bool>(given.attr("normalize"));
  options.optimize = nb::cast<bool>(given.attr("optimize"));
  if (const nb::object limit = given.attr("rewrite_limit"); !limit.is_none())
    options.rewrite_limit = nb::cast<size_t>(limit);
  return options;
}

Source source_of(nb::handle model, nb::handle options) {
  const nb::object path = model.attr("path");
  Source source = path.is_none() ? Source::memory(span_of(nb::cast<nb::bytes>(model.attr("data"))))
                                 : Source::file(to_text(path));
  if (const nb::object graph = model.attr("graph"); !graph.is_none())
    source.graph = nb::cast<const AtenProgram&>(graph).graph();
  source.method = to_text(model.attr("method"));
  source.entry = to_text(model.attr("entry"));
  for (const nb::handle file : options.attr("weights")) source.weights.emplace_back(to_text(file));
  return source;
}

namespace {

/// Returns the keywords as JSON, and the constants.
nb::tuple read_keywords(nb::handle path) {
  const CompileOptions options = without_gil([text = to_text(path)] { return read_description(text); });
  nb::dict constants;
  for (const auto& [name, array] : options.constants) {
    constants[to_python(name)] =
        to_numpy({array.bytes.data(), array.dtype, array.shape.size(), array.shape.data(), nullptr});
  }
  return nb::make_tuple(to_python(keywords_json(options)), constants);
}

nb::list list_of(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_python(text));
  return list;
}

/// Returns the fields of an OptionFit.
nb::tuple fit_options(nb::handle options, const Program& program, size_t method) {
  const tools::OptionFit fit = tools::fit_options(options_of(options), program, method);
  nb::dict shapes;
  for (const auto& [name, shape] : fit.noise_shapes) {
    nb::list sizes;
    for (const int64_t size : shape) sizes.append(size);
    shapes[to_python(name)] = sizes;
  }
  return nb::make_tuple(list_of(fit.unmet), list_of(fit.unverifiable), shapes);
}

/// Returns the program and the compiler's warnings.
nb::tuple compile_models(const nb::list& models, nb::handle given_options, bool show_progress) {
  std::vector<Source> sources;
  for (const nb::handle model : models) sources.push_back(source_of(model, given_options));
  CompileOptions options = options_of(given_options);
  const nb::object given_passes = given_options.attr("passes");
  const std::vector<custom::Pass> passes = passes_of(given_passes);
  std::vector<std::string> warnings;
  options.on_warning = [&](const std::string& warning) { warnings.push_back(warning); };
  Program program = without_gil([&] {
    std::optional<tools::ProgressLine> progress;
    if (show_progress) progress.emplace(options);
    return custom::compile(sources, options, passes);
  });
  return nb::make_tuple(std::move(program), list_of(warnings));
}

nb::dict metadata(const Program& program, size_t method) {
  nb::dict entries;
  const char* key = nullptr;
  const char* value = nullptr;
  for (size_t i = 0; ferrule_program_metadata(program.get(), method, i, &key, &value) != 0; ++i) {
    entries[to_python(key)] = to_python(value);
  }
  return entries;
}

/// `backends` outlives the result.
ferrule_load_options load_options(bool check_weights, nb::handle limits,
                                  const std::vector<const ferrule_backend*>& backends) {
  return {.struct_size = sizeof(ferrule_load_options),
          .weight_check = check_weights ? FERRULE_CHECK_ALL_WEIGHTS : FERRULE_CHECK_SMALL_WEIGHTS,
          .backends = backends.data(),
          .backend_count = backends.size(),
          .limits = limits_of(limits)};
}

Program load_file(nb::handle path, bool check_weights, nb::handle limits) {
  const std::vector<const ferrule_backend*> backends = custom::backends();
  const ferrule_load_options options = load_options(check_weights, limits, backends);
  return without_gil([&, text = to_text(path)] { return Program::load(text, &options); });
}

Program load_bytes(const nb::bytes& bytes, bool check_weights, bool defer_backends, nb::handle limits) {
  const std::vector<const ferrule_backend*> backends = custom::backends();
  ferrule_load_options options = load_options(check_weights, limits, backends);
  options.defer_backends = defer_backends ? 1 : 0;
  const std::shared_ptr<PyObject> owner(bytes.inc_ref().ptr(), [](PyObject* object) {
    const nb::gil_scoped_acquire acquire;
    Py_DECREF(object);
  });
  return without_gil([&, data = span_of(bytes)] { return Program::load_memory(data, &options, owner); });
}

void write_file(nb::handle path, const nb::bytes& contents) {
  without_gil([text = to_text(path), bytes = span_of(contents)] {
    AtomicFile file(text);
    file.append(bytes);
    file.commit();
  });
}

}  // namespace

void bind_program(nb::module_& module) {
  nb::class_<Program>(module, "Program")
      .def("isa", &Program::isa)
      .def("methods",
           [](const Program& program) {
             nb::list names;
             for (size_t i = 0; i < program.method_count(); ++i)
               names.append(to_python(program.method_name(i)));
             return names;
           })
      .def("metadata", &metadata)
      .def("to_bytes",
           [](const Program& program) { return nb::bytes(program.bytes().data(), program.bytes().size()); })
      .def("save", [](const Program& program,
                      nb::handle path) { without_gil([&, text = to_text(path)] { save(program, text); }); })
      .def("summary_json",
           [](const Program& program) { return to_python(to_json(tools::summarise(program))); })
      .def("dot", [](const Program& program) { return to_python(tools::to_dot(program)); });
  module.def("compile", &compile_models);
  module.def("read_keywords", &read_keywords);
  module.def("fit_options", &fit_options);
  module.def("rewrite_names", [] { return list_of(rewrite_names()); });
  module.def("write_file", &write_file);
  module.def("load_file", &load_file);
  module.def("load_bytes", &load_bytes);
  module.def("is_program", [](const nb::bytes& bytes) { return is_program(span_of(bytes)); });
}

}  // namespace ferrule::python
