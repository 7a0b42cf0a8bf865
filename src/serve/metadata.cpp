#include "serve/metadata.h"

#include "serve/datatypes.h"
#include "tools/json.h"

namespace ferrule::serve {
namespace {

using tools::Json;

std::string one_line(const Json& value) { return tools::json_text(value, -1); }

/// What the runner takes or gives, which may be more than the method does.
std::vector<int64_t> served_shape(const Model& model, size_t method, const ferrule_port& port) {
  std::vector<int64_t> shape(port.shape, port.shape + port.rank);
  const RunnerKind kind = model.choice().kind;
  const ferrule_batching batching = model.runner().program().batching(method);
  const bool merges_rows = kind == RunnerKind::kModel || kind == RunnerKind::kPack;
  if (merges_rows && batching.why_not_batched == nullptr && port.batch_axis >= 0)
    shape[static_cast<size_t>(port.batch_axis)] = -1;
  if (kind == RunnerKind::kPack && batching.mask >= 0 && port.length_axis >= 0)
    shape[static_cast<size_t>(port.length_axis)] = -1;
  return shape;
}

Json describe_ports(const Model& model, ferrule_port_kind kind, bool as_configuration) {
  Json ports = Json::array();
  for (const size_t method : model.methods()) {
    const std::string prefix = model.methods().size() > 1 ? graph_prefix(method) : "";
    for (const ferrule_port& port : model.runner().program().ports(kind, method)) {
      const std::string datatype(datatype_name(port.dtype));
      Json& entry = ports.emplace_back();
      entry["name"] = prefix + port.name;
      entry[as_configuration ? "data_type" : "datatype"] = as_configuration ? "TYPE_" + datatype : datatype;
      entry[as_configuration ? "dims" : "shape"] = served_shape(model, method, port);
    }
  }
  return ports;
}

Json duration_statistic(const Tally::Total& total) { return {{"count", total.count}, {"ns", total.ns}}; }

}  // namespace

std::string server_metadata() {
  return one_line(
      {{"name", "ferrule"},
       {"version", ferrule_version()},
       {"extensions",
        {"binary_tensor_data", "sequence", "sequence(string_id)", "model_configuration", "statistics"}}});
}

std::string model_metadata(const Model& model) {
  Json parameters = {{"runner", tools::runner_class(model.choice().kind)}};
  if (model.methods().size() > 1) {
    for (const size_t method : model.methods())
      parameters["graph" + std::to_string(method)] = model.runner().program().method_name(method);
  }
  return one_line({{"name", model.name()},
                   {"versions", Json::array({"1"})},
                   {"platform", "ferrule"},
                   {"inputs", describe_ports(model, FERRULE_INPUT, false)},
                   {"outputs", describe_ports(model, FERRULE_OUTPUT, false)},
                   {"parameters", parameters}});
}

std::string model_readiness(const Model& model) {
  return one_line({{"name", model.name()}, {"ready", true}});
}

std::string model_configuration(const Model& model) {
  // A max_batch_size of 0 says that the shapes include their batch axis.
  Json configuration = {{"name", model.name()},
                        {"platform", "ferrule"},
                        {"backend", "ferrule"},
                        {"max_batch_size", 0},
                        {"input", describe_ports(model, FERRULE_INPUT, true)},
                        {"output", describe_ports(model, FERRULE_OUTPUT, true)}};
  for (const size_t method : model.methods()) {
    if (model.has_state(method)) configuration["sequence_batching"] = Json::object();
  }
  return one_line(configuration);
}

std::string model_statistics(std::span<Model* const> models) {
  Json all = Json::array();
  for (Model* model : models) {
    const Tally::Counts counts = model->tally().counts();
    Tally::Total failed;
    for (const auto& [status, total] : counts.by_status) {
      if (status != 200) failed = {failed.count + total.count, failed.ns + total.ns};
    }
    Json times = {{"success", duration_statistic(counts.by_status.at(200))},
                  {"fail", duration_statistic(failed)}};
    // Clients expect these stages, which are not timed apart.
    for (const char* stage :
         {"queue", "compute_input", "compute_infer", "compute_output", "cache_hit", "cache_miss"})
      times[stage] = duration_statistic({});
    const RunnerStats stats = model->runner().stats();
    all.push_back({{"name", model->name()},
                   {"version", "1"},
                   {"last_inference", counts.last_request.time_since_epoch() / std::chrono::milliseconds(1)},
                   {"inference_count", stats.rows},
                   {"execution_count", stats.batches},
                   {"inference_stats", times},
                   {"batch_stats", Json::array()}});
  }
  return one_line({{"model_stats", all}});
}

std::string repository_index(std::span<Model* const> models) {
  Json index = Json::array();
  for (const Model* model : models)
    index.push_back({{"name", model->name()}, {"version", "1"}, {"state", "READY"}});
  return one_line(index);
}

}  // namespace ferrule::serve
