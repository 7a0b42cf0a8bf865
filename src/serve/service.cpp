#include "serve/service.h"

#include "serve/metadata.h"
#include "serve/wording.h"

namespace ferrule::serve {
namespace {

constexpr std::string_view kModelsPath = "/v2/models/";

bool take_prefix(std::string_view& path, std::string_view prefix) {
  if (!path.starts_with(prefix)) return false;
  path.remove_prefix(prefix.size());
  return true;
}

std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

Reply wrong_method(std::string_view given, const char* allowed) {
  Reply reply = error_reply(405, "this path takes " + std::string(allowed) + ", not " + std::string(given));
  reply.allowed_method = allowed;
  return reply;
}

Refusal unknown_path(std::string_view path) {
  if (path.starts_with("/v2/systemsharedmemory") || path.starts_with("/v2/cudasharedmemory"))
    return {400, "shared memory is not supported: send and fetch tensors in the body"};
  if (path.starts_with("/v2/repository/models/"))
    return {400,
            "loading and unloading are not supported: the models are those that the server started with"};
  return {404, "there is nothing at " + cited(path) + "; inference is at /v2/models/NAME/infer"};
}

}  // namespace

bool Service::is_health_check(std::string_view path) {
  return path == "/v2/health/live" || path == "/v2/health/ready";
}

Reply Service::answer(std::string_view method, std::string_view path, std::string_view body,
                      std::optional<size_t> json_bytes) {
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  Reply reply;
  try {
    std::string_view rest = path;
    Model* model = path.ends_with("/infer") && take_prefix(rest, kModelsPath) ? &take_model(rest) : nullptr;
    if (model != nullptr && rest == "/infer") {
      if (method == "POST") return infer(*model, body, json_bytes);
      reply = wrong_method(method, "POST");
    } else if (path == "/v2/repository/index") {
      reply = method == "POST" ? Reply{repository_index(models_)} : wrong_method(method, "POST");
    } else if (std::optional<Reply> description = describe(path)) {
      reply = method == "GET" || method == "HEAD" ? std::move(*description) : wrong_method(method, "GET");
    } else {
      throw unknown_path(path);
    }
  } catch (const std::exception&) {
    reply = current_error_reply();
  }
  if (reply.status != 200) ++traffic_.refused_requests;
  return reply;
}

void Service::end_idle_sequences() {
  for (Model* model : models_) model->sequences().sweep();
}

Model& Service::find_model(std::string_view name) const {
  for (Model* model : models_) {
    if (model->name() == name) return *model;
  }
  std::vector<std::string> known;
  known.reserve(models_.size());
  for (const Model* model : models_) known.push_back(cited(model->name()));
  throw Refusal(404, "there is no model " + cited(name) + "; there are " + tools::joined(known, ", "));
}

Model& Service::take_model(std::string_view& path) const {
  Model& model = find_model(take_segment(path));
  if (take_prefix(path, "/versions/") && take_segment(path) != "1")
    throw Refusal(404, "the model " + cited(model.name()) + " has only version 1");
  return model;
}

std::optional<Reply> Service::describe(std::string_view path) const {
  if (path == "/v2") return Reply{server_metadata()};
  if (path == "/v2/health/live") return Reply{R"({"live":true})"};
  if (path == "/v2/health/ready") return Reply{R"({"ready":true})"};
  if (path == "/metrics")
    return Reply{metrics_text(models_, traffic_), 200, "text/plain; version=0.0.4; charset=utf-8"};
  if (!take_prefix(path, kModelsPath)) return std::nullopt;
  if (path == "stats" && std::ranges::count(models_, "stats", &Model::name) == 0)
    return Reply{model_statistics(models_)};
  Model* model = &take_model(path);
  if (path.empty()) return Reply{model_metadata(*model)};
  if (path == "/ready") return Reply{model_readiness(*model)};
  if (path == "/config") return Reply{model_configuration(*model)};
  if (path == "/stats") return Reply{model_statistics({&model, 1})};
  return std::nullopt;
}

Reply Service::infer(Model& model, std::string_view body, std::optional<size_t> json_bytes) const {
  const Clock::time_point start = Clock::now();
  Reply reply;
  try {
    reply = model.infer(parse_infer_request(body, json_bytes, limits_.json_depth));
  } catch (const std::exception&) {
    reply = current_error_reply();
  }
  model.tally().add(reply.status, Clock::now() - start);
  return reply;
}

}  // namespace ferrule::serve
