// The Open Inference Protocol's paths, apart from any socket.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "serve/metrics.h"
#include "serve/model.h"

namespace ferrule::serve {

class Service {
 public:
  /// The models must outlive it.
  Service(std::vector<Model*> models, const Limits& limits) : models_(std::move(models)), limits_(limits) {}

  /// Whether a path needs no token.
  static bool is_health_check(std::string_view path);

  /// May be called from any thread. A failure is a reply too. `json_bytes` is as for parse_infer_request.
  Reply answer(std::string_view method, std::string_view path, std::string_view body,
               std::optional<size_t> json_bytes);

  void end_idle_sequences();
  const Limits& limits() const { return limits_; }
  Traffic& traffic() { return traffic_; }

 private:
  Model& find_model(std::string_view name) const;
  /// Takes the model's name and version off the start of `path`.
  Model& take_model(std::string_view& path) const;
  std::optional<Reply> describe(std::string_view path) const;
  Reply infer(Model& model, std::string_view body, std::optional<size_t> json_bytes) const;

  std::vector<Model*> models_;
  Limits limits_;
  Traffic traffic_;
};

}  // namespace ferrule::serve
