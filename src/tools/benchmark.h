// Times calls to a program, and the steps within them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tools/call_times.h"
#include "tools/samples.h"

namespace ferrule::tools {

struct BenchmarkOptions {
  size_t threads = 1;
  double seconds = 1;
  /// If not 0, exactly this many calls are timed, however long they take.
  size_t calls = 0;
  bool profile = false;
  /// Where to write a file for Perfetto, if anywhere.
  std::filesystem::path trace;
};

struct StepProfile {
  size_t step = 0;
  /// For a delegate, its backend.
  std::string kernel;
  std::string origin;
  int64_t flops = 0;
  /// The median over the calls in which it ran.
  double time_us = 0;
  double share = 0;

  double gflops() const { return time_us > 0 ? static_cast<double>(flops) / time_us / 1e3 : 0; }
};

struct Benchmark {
  std::string method;
  std::string isa;
  size_t threads = 1;
  /// Those that were timed, which is the CPU alone if there is a `fallback_reason`.
  std::vector<std::string> backends;
  std::string fallback_reason;
  std::vector<std::pair<std::string, Shape>> inputs;
  size_t warmup_calls = 0;
  CallTimes times;
  size_t arena_bytes = 0;
  bool is_profiled = false;
  /// The slowest first.
  std::vector<StepProfile> profile;
};

/// Steps are timed in calls of their own, so a profile does not slow the calls that the other figures are of.
Benchmark run_benchmark(const Samples& samples, const BenchmarkOptions& options);

std::string to_text(const Benchmark& benchmark);
std::string to_json(const Benchmark& benchmark);

using CallEvents = std::vector<ferrule_step_event>;

/// In Chrome's trace event format.
std::string to_trace(const std::vector<CallEvents>& calls);

}  // namespace ferrule::tools
