// What clients may make the server hold. docs/serving.md lists the defaults.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "serve/infer_request.h"

namespace ferrule::serve {

using Clock = std::chrono::steady_clock;

struct Limits {
  /// After inflation.
  uint64_t body_bytes = 64'000'000;
  /// Of all the bodies that are held at one time.
  uint64_t all_body_bytes = 1'000'000'000;
  /// Of a request's first line and headers.
  uint64_t header_bytes = 16'000;
  size_t json_depth = kDefaultJsonDepth;
  size_t connections = 1024;
  /// For each model.
  size_t sequences = 1024;
  uint32_t idle_ms = 120'000;
  uint32_t stall_ms = 30'000;
  uint32_t sequence_idle_ms = 60'000;
  /// After the signal to stop: for a client to finish sending its request, and to take its reply.
  uint32_t drain_ms = 5'000;
};

}  // namespace ferrule::serve
