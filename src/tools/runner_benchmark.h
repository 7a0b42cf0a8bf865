// Drives a runner from many threads, each of which sends a request as soon as its last is answered.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/call_times.h"
#include "tools/runner_kinds.h"
#include "tools/samples.h"

namespace ferrule::tools {

inline constexpr size_t kDefaultClients = 8;
inline constexpr size_t kMostClients = 1024;

struct RunnerBenchmarkOptions {
  RunnerKind kind = RunnerKind::kModel;
  size_t clients = kDefaultClients;
  size_t workers = 1;
  /// For each call of the model.
  size_t threads = 1;
  size_t max_batch = 0;
  /// In seconds.
  double batch_timeout = 0;
  /// In each request. 0 is one sequence for a PackRunner, and else what the samples have.
  int64_t rows = 0;
  double seconds = 1;
  /// If not 0, exactly this many are sent in all, however long they take.
  size_t requests = 0;
};

struct RunnerBenchmark {
  /// The share of the batches' room that held requests' rows.
  double batch_fill() const;

  RunnerBenchmarkOptions options;
  std::string method;
  std::string isa;
  std::string fallback_reason;
  size_t requests = 0;
  size_t failed = 0;
  std::string first_error;
  double seconds = 0;
  /// Of those that succeeded, if any did.
  std::optional<CallTimes> latency;
  /// Without the warm-up.
  RunnerStats stats;
  /// The first timed request's arrays as "inputs/NAME", and as "outputs/NAME" if it succeeded.
  std::vector<NamedArray> first_request;
};

RunnerBenchmark run_runner_benchmark(const Samples& samples, const RunnerBenchmarkOptions& options);

std::string to_text(const RunnerBenchmark& benchmark);
std::string to_json(const RunnerBenchmark& benchmark);

}  // namespace ferrule::tools
