#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>

#include "serve/model.h"

namespace ferrule::serve {

/// What belongs to no model.
struct Traffic {
  std::atomic<uint64_t> open_connections = 0;
  std::atomic<uint64_t> refused_connections = 0;
  std::atomic<uint64_t> evicted_connections = 0;
  /// Answered with an error before they reached a model.
  std::atomic<uint64_t> refused_requests = 0;
  std::atomic<uint64_t> body_bytes = 0;
};

/// In Prometheus's text format.
std::string metrics_text(std::span<Model* const> models, const Traffic& traffic);

}  // namespace ferrule::serve
