#include "serve/metrics.h"

#include <fmt/core.h>

#include "tools/wording.h"

namespace ferrule::serve {
namespace {

struct RunnerMetric {
  const char* name;
  const char* help;
  uint64_t RunnerStats::*field;
};

constexpr RunnerMetric kRunnerMetrics[] = {
    {"queued_requests", "Requests that wait for a worker.", &RunnerStats::queued},
    {"batches_total", "Calls of the model.", &RunnerStats::batches},
    {"packed_batches_total", "Calls of the model's packed form.", &RunnerStats::packed_batches},
    {"batch_rows_total", "Rows of requests in those calls.", &RunnerStats::rows},
    {"batch_capacity_rows_total", "Rows that those calls had room for.", &RunnerStats::row_capacity},
    {"tokens_total", "Positions of sequences that were computed.", &RunnerStats::tokens},
    {"padding_tokens_total", "Those of them that were padding.", &RunnerStats::padding_tokens}};

std::string model_label(const Model& model) {
  std::string label = "model=\"";
  for (const char c : tools::printable(model.name())) {
    if (c == '"' || c == '\\') label += '\\';
    label += c;
  }
  return label + '"';
}

std::string heading(std::string_view name, std::string_view help, const char* type = nullptr) {
  if (type == nullptr) type = name.ends_with("_total") ? "counter" : "gauge";
  return fmt::format("# HELP ferrule_{0} {1}\n# TYPE ferrule_{0} {2}\n", name, help, type);
}

std::string request_metrics(std::span<Model* const> models) {
  std::string requests = heading("requests_total", "Inference requests, by the status of their replies.");
  std::string times =
      heading("request_seconds", "From a whole body to its reply, for successes.", "histogram");
  for (Model* model : models) {
    const std::string label = model_label(*model);
    const Tally::Counts counts = model->tally().counts();
    for (const auto& [status, total] : counts.by_status)
      requests += fmt::format("ferrule_requests_total{{{},status=\"{}\"}} {}\n", label, status, total.count);
    uint64_t count = 0;
    for (size_t i = 0; i < counts.buckets.size(); ++i) {
      count += counts.buckets[i];
      const std::string bound =
          i < Tally::kBucketSeconds.size() ? fmt::format("{}", Tally::kBucketSeconds[i]) : "+Inf";
      times += fmt::format("ferrule_request_seconds_bucket{{{},le=\"{}\"}} {}\n", label, bound, count);
    }
    times += fmt::format("ferrule_request_seconds_sum{{{0}}} {1}\nferrule_request_seconds_count{{{0}}} {2}\n",
                         label, static_cast<double>(counts.by_status.at(200).ns) / 1e9, count);
  }
  return requests + times;
}

}  // namespace

std::string metrics_text(std::span<Model* const> models, const Traffic& traffic) {
  std::string text = request_metrics(models);
  const auto for_each_model = [&](const char* name, const char* help, const auto& value_of) {
    text += heading(name, help);
    for (Model* model : models)
      text += fmt::format("ferrule_{}{{{}}} {}\n", name, model_label(*model), value_of(*model));
  };
  for (const RunnerMetric& metric : kRunnerMetrics)
    for_each_model(metric.name, metric.help,
                   [&](Model& model) { return model.runner().stats().*metric.field; });
  for_each_model("open_sequences", "Sequences that hold state.",
                 [](Model& model) { return model.sequences().sweep(); });

  const auto for_server = [&](const char* name, const char* help, uint64_t value) {
    text += heading(name, help) + fmt::format("ferrule_{} {}\n", name, value);
  };
  for_server("open_connections", "Connections, idle or not.", traffic.open_connections);
  for_server("refused_connections_total", "Connections past the limit.", traffic.refused_connections);
  for_server("evicted_connections_total", "Idle or slow connections that gave their place to new ones.",
             traffic.evicted_connections);
  for_server("refused_requests_total", "Errors before a request reached a model.", traffic.refused_requests);
  for_server("body_bytes", "Of the request bodies that are held.", traffic.body_bytes);
  return text;
}

}  // namespace ferrule::serve
