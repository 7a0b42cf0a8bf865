// A model's open sequences, by their clients' ids.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "ferrule/runners.hpp"
#include "serve/infer_request.h"
#include "serve/limits.h"

namespace ferrule::serve {

class Sequences {
 public:
  explicit Sequences(const Limits& limits) : most_(limits.sequences), idle_(limits.sequence_idle_ms) {}

  /// Calls `run` with the state of the request's sequence, which `make` gives if the request starts one. If
  /// anything throws, the sequence is neither started nor ended.
  void advance(const InferRequest& request, const std::function<std::shared_ptr<Sequence>()>& make,
               const std::function<void(std::shared_ptr<Sequence>)>& run);

  /// Ends those that have been idle for too long, and counts the rest.
  size_t sweep();

 private:
  struct Open {
    std::shared_ptr<Sequence> state;
    Clock::time_point last_used;
    size_t requests_in_hand = 0;
  };

  bool has_expired(const Open& open) const;
  std::shared_ptr<Open> find(const NumberOrText& id) const;
  void remove_expired();
  void require_room();

  const size_t most_;
  const std::chrono::milliseconds idle_;
  std::mutex mutex_;
  std::map<NumberOrText, std::shared_ptr<Open>> open_;
};

}  // namespace ferrule::serve
