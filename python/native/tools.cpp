// What `check` and `bench` share with the native command.
#include <algorithm>
#include <cmath>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "tools/backend_report.h"
#include "tools/benchmark.h"
#include "tools/devices.h"
#include "tools/runner_benchmark.h"
#include "tools/samples.h"
#include "tools/wording.h"
#include "worker/local_worker.h"

namespace ferrule::python {
namespace {

using tools::Samples;

Samples make_samples(const Program& program, size_t method, const nb::list& given, const nb::dict& shapes,
                     uint64_t seed, nb::handle delegates) {
  tools::SampleRequest request{.instance = {.method = method}, .seed = seed};
  set_delegate_options(delegates, request.instance);
  std::vector<ferrule_port> ports = program.ports(FERRULE_INPUT, method);
  for (const ferrule_port& state : program.ports(FERRULE_STATE, method)) ports.push_back(state);
  for (const nb::handle entry : given) {
    const std::string name = to_text(entry[0]);
    const ferrule_port* port = nullptr;
    for (size_t i = 0; i < ports.size(); ++i) {
      if (name.empty() ? i == request.given.size() : name == ports[i].name) port = &ports[i];
    }
    // This throws the error that lists the names.
    if (port == nullptr && !name.empty()) program.find_port(FERRULE_INPUT, name, method);
    request.given.push_back(
        {name, to_array(entry[1], {"input", port != nullptr ? port->name : name.c_str()}, port)});
  }
  for (const auto& [name, shape] : shapes) {
    tools::Shape& sizes = request.shapes[to_text(name)];
    for (const nb::handle size : shape) sizes.push_back(nb::cast<int64_t>(size));
  }
  return without_gil([&] { return Samples(program, std::move(request)); });
}

nb::dict sample_inputs(const Samples& samples, uint64_t call) {
  const std::vector<tools::Array> arrays = samples.inputs(call);
  const std::vector<ferrule_port> ports = samples.program().ports(FERRULE_INPUT, samples.method());
  nb::dict inputs;
  for (size_t i = 0; i < ports.size(); ++i) inputs[to_python(ports[i].name)] = to_numpy(arrays[i].view());
  return inputs;
}

nb::dict given_state(const Samples& samples) {
  nb::dict state;
  for (const auto& [name, array] : samples.given_state()) state[to_python(name)] = to_numpy(array.view());
  return state;
}

/// Returns the report as JSON and as text.
nb::tuple benchmark(const Samples& samples, size_t threads, double seconds, size_t calls, bool profile,
                    nb::handle trace) {
  const tools::BenchmarkOptions options{threads, seconds, calls, profile, to_text(trace)};
  const tools::Benchmark result = without_gil([&] { return run_benchmark(samples, options); });
  return nb::make_tuple(to_python(to_json(result)), to_python(tools::to_text(result)));
}

/// Returns the report as JSON. 0 leaves a count to the benchmark.
nb::object runner_benchmark(const Samples& samples, nb::handle kind, const nb::dict& counts, double seconds,
                            double batch_timeout) {
  const auto count = [&](const char* name) { return nb::cast<size_t>(counts[name]); };
  const tools::RunnerBenchmarkOptions options{
      .kind = tools::runner_kind(to_text(kind)),
      .clients = count("clients") > 0 ? count("clients") : tools::kDefaultClients,
      .workers = std::max<size_t>(count("workers"), 1),
      .threads = count("threads"),
      .max_batch = count("max_batch"),
      .batch_timeout = batch_timeout,
      .rows = static_cast<int64_t>(count("rows")),
      .seconds = seconds,
      .requests = count("calls")};
  return to_python(to_json(without_gil([&] { return run_runner_benchmark(samples, options); })));
}

/// Returns the figures as JSON, and the histogram as text.
nb::tuple call_figures(const nb::list& times_us) {
  std::vector<double> values;
  for (const nb::handle time : times_us) values.push_back(nb::cast<double>(time));
  if (values.empty() ||
      !std::ranges::all_of(values, [](double time) { return time >= 0 && std::isfinite(time); }))
    throw Error("there must be times, and each must be finite and not negative");
  const tools::CallTimes times = tools::CallTimes::of(std::move(values));
  return nb::make_tuple(to_python(to_json(times)), to_python(histogram_text(times)));
}

nb::object table_text(const nb::list& rows, const char* alignments) {
  std::vector<std::vector<std::string>> cells;
  for (const nb::handle row : rows) {
    cells.emplace_back();
    for (const nb::handle cell : row) cells.back().push_back(to_text(cell));
  }
  return to_python(tools::table_text(cells, alignments));
}

}  // namespace

void bind_tools(nb::module_& module) {
  nb::class_<Samples>(module, "Samples")
      .def("inputs", &sample_inputs)
      .def("given_state", &given_state)
      .def("note", [](const Samples& samples) { return to_python(samples.note()); });
  module.attr("local_worker_note") = tools::kLocalWorkerNote;
  module.def("make_samples", &make_samples);
  module.def("benchmark", &benchmark);
  module.def("runner_benchmark", &runner_benchmark);
  module.def("call_figures", &call_figures);
  module.def("fallback_warning",
             [](nb::handle reason) { return to_python(tools::fallback_warning(to_text(reason).c_str())); });
  module.def("printable", [](nb::handle text) { return to_python(tools::printable(to_text(text))); });
  module.def("duration_text",
             [](double microseconds) { return to_python(tools::duration_text(microseconds)); });
  module.def("remote_depth", &worker::remote_depth);
  module.def("devices_json", [] { return to_python(tools::devices_json()); });
  module.def("table_text", &table_text);
}

}  // namespace ferrule::python
