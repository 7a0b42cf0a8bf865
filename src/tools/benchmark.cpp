#include "tools/benchmark.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>

#include "compile/atomic_file.h"
#include "tools/backend_report.h"
#include "tools/wording.h"

namespace ferrule::tools {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kWarmupShare = 0.2;
constexpr size_t kFewestCalls = 5;
constexpr size_t kMostCalls = 10'000'000;
constexpr size_t kMostProfiledCalls = 200;
constexpr size_t kMostTracedCalls = 20;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

class Caller {
 public:
  Caller(const Samples& samples, size_t threads)
      : samples_(samples),
        instance_(samples.instance(threads)),
        arrays_(samples.inputs(0)),
        inputs_(views_of(arrays_)) {}

  /// The microseconds of each call.
  std::vector<double> call_for(double seconds, size_t fewest, size_t most) {
    std::vector<double> times;
    const Clock::time_point start = Clock::now();
    while (times.size() < fewest || (times.size() < most && microseconds_since(start) < seconds * 1e6)) {
      times.push_back(call());
    }
    return times;
  }

  std::vector<CallEvents> observe(double seconds, size_t fewest, size_t most) {
    instance_.observe(
        [](void* calls, const ferrule_step_event* event) {
          static_cast<std::vector<CallEvents>*>(calls)->back().push_back(*event);
        },
        &observed_);
    is_observed_ = true;
    call_for(seconds, fewest, most);
    if (fallback_reason() == nullptr) name_delegates();
    return std::move(observed_);
  }

  const std::vector<Array>& arrays() const { return arrays_; }
  size_t arena_bytes() const { return instance_.arena_bytes(); }
  const char* fallback_reason() const { return instance_.fallback_reason(); }

 private:
  void name_delegates() {
    for (CallEvents& call : observed_) {
      for (ferrule_step_event& event : call) {
        if (const char* backend = backend_of_step(samples_.program(), samples_.method(), event.step))
          event.kernel = backend;
      }
    }
  }

  double call() {
    if (is_observed_) {
      observed_.emplace_back();
      observed_.back().reserve(observed_.front().size());
    }
    const Clock::time_point start = Clock::now();
    try {
      instance_.run(inputs_);
    } catch (const Error& error) {
      // A state that grows, such as a cache, reaches its bound in the end.
      if (is_fresh_ || error.code() == FERRULE_BACKEND_FAULT) throw;
      if (is_observed_) observed_.pop_back();
      samples_.restart(instance_);
      is_fresh_ = true;
      return call();
    }
    is_fresh_ = false;
    return microseconds_since(start);
  }

  const Samples& samples_;
  Instance instance_;
  std::vector<Array> arrays_;
  std::vector<ferrule_tensor> inputs_;
  std::vector<CallEvents> observed_;
  bool is_observed_ = false;
  bool is_fresh_ = true;
};

std::vector<StepProfile> profile_of(const std::vector<CallEvents>& calls) {
  std::map<size_t, std::pair<StepProfile, std::vector<double>>> steps;
  for (const CallEvents& call : calls) {
    for (const ferrule_step_event& event : call) {
      auto& [step, times] = steps[event.step];
      if (times.empty()) step = {event.step, event.kernel, event.origin, event.flops};
      times.push_back(static_cast<double>(event.end_ns - event.begin_ns) / 1e3);
    }
  }
  std::vector<StepProfile> profile;
  double total = 0;
  for (auto& [index, entry] : steps) {
    profile.push_back(std::move(entry.first));
    total += profile.back().time_us = quantile(entry.second, 500);
  }
  for (StepProfile& step : profile) step.share = total > 0 ? step.time_us / total : 0;
  std::ranges::stable_sort(profile, std::greater{}, &StepProfile::time_us);
  return profile;
}

std::string profile_text(const std::vector<StepProfile>& profile) {
  std::vector<std::vector<std::string>> steps = {
      {"step", "kernel", "time", "share", "GFLOP/s", "source node"}};
  std::map<std::string, std::pair<size_t, StepProfile>> totals;
  const auto row = [](const std::string& first, const StepProfile& step) {
    return std::vector<std::string>{first,
                                    step.kernel,
                                    duration_text(step.time_us),
                                    fmt::format("{:.1f}%", 100 * step.share),
                                    step.flops > 0 ? fmt::format("{:.1f}", step.gflops()) : "-",
                                    step.origin};
  };
  for (const StepProfile& step : profile) {
    steps.push_back(row(std::to_string(step.step), step));
    auto& [count, total] = totals[step.kernel];
    ++count;
    total = {
        0, step.kernel, "", total.flops + step.flops, total.time_us + step.time_us, total.share + step.share};
  }
  std::multimap<double, std::vector<std::string>, std::greater<>> slowest_first;
  for (const auto& [kernel, entry] : totals) {
    slowest_first.emplace(entry.second.time_us, row(std::to_string(entry.first), entry.second));
  }
  std::vector<std::vector<std::string>> kernels = {{"steps", "kernel", "time", "share", "GFLOP/s"}};
  for (const auto& [time, cells] : slowest_first) kernels.push_back(cells);
  return table_text(steps, "><>>><") + '\n' + table_text(kernels, "><>>><");
}

}  // namespace

Benchmark run_benchmark(const Samples& samples, const BenchmarkOptions& options) {
  const Program& program = samples.program();
  Caller caller(samples, options.threads);
  Benchmark result{
      .method = program.method_name(samples.method()), .isa = program.isa(), .threads = options.threads};
  for (const ferrule_port& port : program.ports(FERRULE_INPUT, samples.method())) {
    result.inputs.emplace_back(port.name, caller.arrays()[result.inputs.size()].shape);
  }
  if (const char* reason = caller.fallback_reason()) {
    result.fallback_reason = reason;
    result.backends = {"cpu"};
  } else {
    for (const auto& [name, use] : summarise_backends(program, samples.method()).used)
      result.backends.push_back(name);
  }

  const size_t fewest = options.calls > 0 ? options.calls : kFewestCalls;
  const size_t most = options.calls > 0 ? options.calls : kMostCalls;
  result.warmup_calls = caller.call_for(options.seconds * kWarmupShare, 2, most).size();
  result.times = CallTimes::of(caller.call_for(options.seconds, fewest, most));
  result.arena_bytes = caller.arena_bytes();
  if (!options.profile && options.trace.empty()) return result;

  std::vector<CallEvents> calls =
      caller.observe(options.seconds, std::min(fewest, kFewestCalls), std::min(most, kMostProfiledCalls));
  result.is_profiled = options.profile;
  if (options.profile) result.profile = profile_of(calls);
  if (!options.trace.empty()) {
    calls.resize(std::min(calls.size(), kMostTracedCalls));
    const std::string trace = to_trace(calls);
    AtomicFile file(options.trace);
    file.append(std::as_bytes(std::span(trace)));
    file.commit();
  }
  return result;
}

std::string to_text(const Benchmark& benchmark) {
  std::vector<std::string> inputs;
  for (const auto& [name, shape] : benchmark.inputs) inputs.push_back(name + '=' + shape_text(shape));
  const CallTimes& times = benchmark.times;
  const std::string backends =
      joined(benchmark.backends, ", ") + (benchmark.fallback_reason.empty() ? "" : ", as a fallback");
  std::vector<std::vector<std::string>> rows = {
      {"method",
       fmt::format("{}, {}, {}", benchmark.method, benchmark.isa, counted(benchmark.threads, "thread"))},
      {"runs on", backends},
      {"inputs", joined(inputs, " ")},
      {"calls", fmt::format("{}, after {} to warm up", times.calls, benchmark.warmup_calls)}};
  for (std::vector<std::string>& row : percentile_rows(times)) rows.push_back(std::move(row));
  rows.push_back({"calls/s", fmt::format("{:.1f}", times.calls_per_second)});
  const std::string figures = table_text(rows, "<<") + '\n' + histogram_text(times);
  return benchmark.is_profiled ? profile_text(benchmark.profile) + '\n' + figures : figures;
}

}  // namespace ferrule::tools
