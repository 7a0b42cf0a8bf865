// Every report's JSON form is here, because the JSON library is slow to compile.
#include "tools/json.h"

#include "tools/benchmark.h"
#include "tools/runner_benchmark.h"
#include "tools/summary.h"

namespace ferrule::tools {
namespace {

Json or_null(const std::optional<int64_t>& value) { return value ? Json(*value) : Json(); }

Json or_null(const std::optional<std::string>& text) { return text ? Json(*text) : Json(); }

Json value_of(const Cost& cost) { return cost.formula.empty() ? or_null(cost.exact) : Json(cost.formula); }

Json ports_json(const std::vector<ferrule_port>& ports, ferrule_port_kind kind) {
  Json list = Json::array();
  for (const ferrule_port& port : ports) {
    Json shape = Json::array();
    for (size_t axis = 0; axis < port.rank; ++axis) {
      shape.push_back(port.shape[axis] < 0 ? Json(port.labels[axis]) : Json(port.shape[axis]));
    }
    list.push_back({{"name", port.name}, {"dtype", ferrule_dtype_name(port.dtype)}, {"shape", shape}});
    if (port.batch_axis >= 0) list.back()["batch_axis"] = port.batch_axis;
    if (port.length_axis >= 0) list.back()["length_axis"] = port.length_axis;
    if (kind == FERRULE_STATE) list.back()["source_output"] = port.source_output;
  }
  return list;
}

Json timed_ports_json(const std::vector<ferrule_port>& ports, ferrule_port_kind kind,
                      const std::vector<std::optional<PortTiming>>& timings, uint32_t sample_rate) {
  const auto in_ms = [&](int64_t samples) {
    return sample_rate == 0 ? Json() : Json(milliseconds(samples, sample_rate));
  };
  Json list = ports_json(ports, kind);
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::optional<PortTiming>& timing = timings[i];
    if (!timing) continue;
    Json& stream = list[i]["stream"] = {{"axis", timing->axis},
                                        {"positions", timing->positions},
                                        {"samples", timing->samples},
                                        {"lead_in", timing->lead_in},
                                        {"period", timing->period}};
    if (kind != FERRULE_OUTPUT) continue;
    stream.update({{"receptive_field", timing->receptive_field},
                   {"receptive_field_ms", in_ms(timing->receptive_field)},
                   {"is_recurrent", timing->is_recurrent},
                   {"latency", timing->latency},
                   {"latency_ms", in_ms(timing->latency)}});
  }
  return list;
}

Json state_json(const MethodSummary& method) {
  Json list = ports_json(method.state, FERRULE_STATE);
  for (size_t i = 0; i < list.size(); ++i) {
    list[i]["update"] = method.state_details[i].update;
    list[i]["is_history"] = method.state_details[i].is_history;
  }
  return list;
}

Json real_time_json(const RealTimeObstacles& obstacles) {
  return {{"holds", obstacles.empty()},
          {"unbounded_dimensions", obstacles.unbounded_dimensions},
          {"has_unbounded_buffers", obstacles.has_unbounded_buffers},
          {"backends", obstacles.backends}};
}

Json batching_json(const BatchingSummary& batching) {
  const auto reason = [](const std::string& why) { return why.empty() ? Json() : Json(why); };
  return {{"axis", or_null(batching.axis)},
          {"mask", or_null(batching.mask)},
          {"max_packed_length", or_null(batching.max_packed_length)},
          {"ignores_padding", batching.why_padding_matters.empty()},
          {"why_not_batched", reason(batching.why_not_batched)},
          {"why_not_packed", reason(batching.why_not_packed)},
          {"why_padding_matters", reason(batching.why_padding_matters)}};
}

Json pooling_json(const std::optional<PoolingSummary>& pooling) {
  if (!pooling) return {};
  return {{"output", pooling->output},
          {"pool", or_null(pooling->pool)},
          {"mask", or_null(pooling->mask)},
          {"normalize", pooling->normalize}};
}

Json times_json(const CallTimes& times) {
  Json histogram = Json::array();
  for (const auto& [from, to, calls] : times.histogram)
    histogram.push_back({{"from_us", from}, {"to_us", to}, {"calls", calls}});
  return {{"calls", times.calls},
          {"min_us", times.min_us},
          {"median_us", times.median_us},
          {"p99_us", times.p99_us},
          {"p999_us", times.p999_us ? Json(*times.p999_us) : Json()},
          {"max_us", times.max_us},
          {"calls_per_second", times.calls_per_second},
          {"histogram", histogram}};
}

Json properties_json(const Properties& properties) {
  Json object = Json::object();
  for (const auto& [key, value] : properties) object[key] = value;
  return object;
}

Json reported_nodes_json(const std::map<std::string, std::vector<ReportedNode>>& by_backend) {
  Json object = Json::object();
  for (const auto& [backend, nodes] : by_backend) {
    Json& list = object[backend] = Json::array();
    for (const ReportedNode& node : nodes) {
      list.push_back({{"method", node.method}, {"node", node.node}, {"op", node.op}});
      if (!node.reason.empty()) list.back()["reason"] = node.reason;
    }
  }
  return object;
}

Json method_json(const MethodSummary& method) {
  Json dimensions = Json::array();
  for (const auto& [name, min, max] : method.dimensions) {
    dimensions.push_back({{"name", name}, {"min", min}, {"max", or_null(max)}});
  }
  Json suggested_state = Json::object();
  for (const auto& [output, input] : method.suggested_state) suggested_state[output] = input;
  return {
      {"name", method.name},
      {"inputs", timed_ports_json(method.inputs, FERRULE_INPUT, method.input_timing, method.sample_rate)},
      {"outputs", timed_ports_json(method.outputs, FERRULE_OUTPUT, method.output_timing, method.sample_rate)},
      {"state", state_json(method)},
      {"suggested_state", suggested_state},
      {"sample_rate", method.sample_rate == 0 ? Json() : Json(method.sample_rate)},
      {"needs_denormals", method.needs_denormals},
      {"real_time", real_time_json(method.real_time_obstacles)},
      {"batchable", method.batching.why_not_batched.empty()},
      {"packable", method.batching.why_not_packed.empty()},
      {"batching", batching_json(method.batching)},
      {"pooling", pooling_json(method.pooling)},
      {"dimensions", dimensions},
      {"steps", method.steps},
      {"kernels", method.steps_by_kernel},
      {"flops", value_of(method.flops)},
      {"max_flops", or_null(method.flops.bound)},
      {"arena_bytes", value_of(method.arena_bytes)},
      {"max_arena_bytes", or_null(method.arena_bytes.bound)},
      {"live_bytes", or_null(method.live_bytes)},
      {"origin", properties_json(method.origin)},
      {"metadata", properties_json(method.metadata)}};
}

}  // namespace

std::string to_json(const Summary& summary) {
  Json methods = Json::array();
  for (const MethodSummary& method : summary.methods) methods.push_back(method_json(method));
  Json backends = Json::object();
  for (const auto& [name, use] : summary.backends.used) {
    backends[name] = {{"subgraphs", use.subgraphs}, {"nodes", use.nodes}, {"flops_share", use.flops_share}};
  }
  return json_text({{"producer", summary.producer},
                    {"format_version", summary.format_version},
                    {"file_bytes", summary.file_bytes},
                    {"weight_bytes", summary.weight_bytes},
                    {"backends", backends},
                    {"precision", summary.backends.precision},
                    {"has_fallback", summary.backends.has_fallback},
                    {"methods", methods},
                    {"placement", reported_nodes_json(summary.backends.taken)},
                    {"refusals", reported_nodes_json(summary.backends.refused)}},
                   2);
}

std::string to_json(const CallTimes& times) { return json_text(times_json(times), 2); }

std::string to_json(const Benchmark& benchmark) {
  Json inputs = Json::object();
  for (const auto& [name, shape] : benchmark.inputs) inputs[name] = shape;
  Json report = {
      {"method", benchmark.method},
      {"isa", benchmark.isa},
      {"threads", benchmark.threads},
      {"backends", benchmark.backends},
      {"fallback_reason", benchmark.fallback_reason.empty() ? Json() : Json(benchmark.fallback_reason)},
      {"inputs", inputs},
      {"warmup_calls", benchmark.warmup_calls},
      {"arena_bytes", benchmark.arena_bytes}};
  report.update(times_json(benchmark.times));
  if (benchmark.is_profiled) report["profile"] = Json::array();
  for (const StepProfile& step : benchmark.profile) {
    report["profile"].push_back({{"step", step.step},
                                 {"kernel", step.kernel},
                                 {"time_us", step.time_us},
                                 {"share", step.share},
                                 {"flops", step.flops},
                                 {"gflops", step.gflops()},
                                 {"node", step.origin}});
  }
  return json_text(report, 2);
}

std::string to_json(const RunnerBenchmark& benchmark) {
  const RunnerBenchmarkOptions& options = benchmark.options;
  Json stats = Json::object();
  for (const auto& [name, count] : named_counts(benchmark.stats)) stats[name] = count;
  Json latency = benchmark.latency ? times_json(*benchmark.latency) : Json();
  if (benchmark.latency) latency.erase("calls_per_second");
  return json_text(
      {{"runner", runner_name(options.kind)},
       {"method", benchmark.method},
       {"isa", benchmark.isa},
       {"clients", options.clients},
       {"workers", options.workers},
       {"threads", options.threads},
       {"fallback_reason", benchmark.fallback_reason.empty() ? Json() : Json(benchmark.fallback_reason)},
       {"requests", benchmark.requests},
       {"failed", benchmark.failed},
       {"first_error", benchmark.failed == 0 ? Json() : Json(benchmark.first_error)},
       {"seconds", benchmark.seconds},
       {"requests_per_second", benchmark.latency ? benchmark.latency->calls_per_second : 0.0},
       {"batch_fill", benchmark.batch_fill()},
       {"stats", stats},
       {"latency", latency}},
      2);
}

std::string to_trace(const std::vector<CallEvents>& calls) {
  Json events = Json::array();
  std::optional<uint64_t> origin_ns;
  const auto slice = [&](const char* name, const char* category, uint64_t begin_ns, uint64_t end_ns,
                         const Json& args) {
    origin_ns = origin_ns.value_or(begin_ns);
    events.push_back({{"name", name},
                      {"cat", category},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", static_cast<double>(begin_ns - *origin_ns) / 1e3},
                      {"dur", static_cast<double>(end_ns - begin_ns) / 1e3},
                      {"args", args}});
  };
  for (const CallEvents& call : calls) {
    if (call.empty()) continue;
    slice("call", "call", call.front().begin_ns, call.back().end_ns, Json::object());
    for (const ferrule_step_event& step : call) {
      slice(step.kernel, "step", step.begin_ns, step.end_ns,
            {{"step", step.step}, {"node", step.origin}, {"flops", step.flops}});
    }
  }
  return json_text({{"displayTimeUnit", "ns"}, {"traceEvents", events}}, -1);
}

}  // namespace ferrule::tools
