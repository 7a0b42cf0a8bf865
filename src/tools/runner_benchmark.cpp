#include "tools/runner_benchmark.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>

#include "tools/runner_requests.h"
#include "tools/wording.h"

namespace ferrule::tools {
namespace {

using LoadClock = std::chrono::steady_clock;

constexpr double kLoadWarmupShare = 0.2;
constexpr double kLongestBatchTimeout = 1e9;
constexpr size_t kMostTimedRequests = 10'000'000;

double seconds_between(LoadClock::time_point start, LoadClock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

struct Tally {
  std::vector<double> latencies_us;
  size_t failed = 0;
  std::string first_error;
  double seconds = 0;
};

class Clients {
 public:
  Clients(Runner& runner, std::span<const RunnerRequest> requests, RequestOptions options)
      : runner_(runner), options_(std::move(options)) {
    for (const RunnerRequest& request : requests) {
      std::vector<Input>& inputs = requests_.emplace_back();
      for (const Array& array : request) inputs.push_back({{}, array.view()});
    }
  }

  /// Sends `fewest` requests, and more up to `most` while there is time.
  Tally send(size_t clients, double seconds, size_t fewest, size_t most) {
    next_ = 0;
    first_outputs_.clear();
    std::vector<std::future<Tally>> threads;
    // Declared last, so that the threads are let go even if one cannot be started.
    std::promise<LoadClock::time_point> gate;
    const std::shared_future<LoadClock::time_point> start = gate.get_future();
    for (size_t i = 0; i < clients; ++i) {
      threads.push_back(
          std::async(std::launch::async, [=, this] { return client(start.get(), seconds, fewest, most); }));
    }
    gate.set_value(LoadClock::now());
    Tally total;
    for (std::future<Tally>& thread : threads) {
      const Tally own = thread.get();
      total.latencies_us.insert(total.latencies_us.end(), own.latencies_us.begin(), own.latencies_us.end());
      total.failed += own.failed;
      total.seconds = std::max(total.seconds, own.seconds);
      if (total.first_error.empty()) total.first_error = own.first_error;
    }
    return total;
  }

  const Outputs& first_outputs() const { return first_outputs_; }

 private:
  Tally client(LoadClock::time_point start, double seconds, size_t fewest, size_t most) {
    Tally tally;
    for (size_t number = next_++; number < most; number = next_++) {
      const LoadClock::time_point sent = LoadClock::now();
      if (number >= fewest && seconds_between(start, sent) >= seconds) break;
      try {
        Outputs outputs = runner_.run(requests_[number % requests_.size()], options_);
        tally.latencies_us.push_back(seconds_between(sent, LoadClock::now()) * 1e6);
        if (number == 0) first_outputs_ = std::move(outputs);
      } catch (const Error& error) {
        if (tally.failed++ == 0) tally.first_error = error.what();
      }
    }
    tally.seconds = seconds_between(start, LoadClock::now());
    return tally;
  }

  Runner& runner_;
  RequestOptions options_;
  std::vector<std::vector<Input>> requests_;
  std::atomic<size_t> next_ = 0;
  Outputs first_outputs_;
};

double ratio_of(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

RunnerBenchmark run_runner_benchmark(const Samples& samples, const RunnerBenchmarkOptions& options) {
  if (!samples.given_state().empty()) {
    throw Error("state " + in_quotes(samples.given_state().front().name) +
                " cannot be given, since each request to a runner starts from a reset state");
  }
  if (options.clients == 0 || options.clients > kMostClients)
    throw Error(fmt::format("there must be from 1 to {} clients", kMostClients));
  const Program& program = samples.program();
  RunnerBenchmark result{
      .options = options, .method = program.method_name(samples.method()), .isa = program.isa()};
  if (const Instance probe = samples.instance(1); probe.fallback_reason() != nullptr)
    result.fallback_reason = probe.fallback_reason();

  const std::vector<RunnerRequest> requests =
      make_runner_requests(samples, options.rows, options.kind == RunnerKind::kPack);
  RunnerOptions settings{.instance = samples.instance_options(),
                         .workers = options.workers,
                         .max_batch = options.max_batch,
                         .timeout = std::chrono::microseconds(
                             std::llround(std::min(options.batch_timeout, kLongestBatchTimeout) * 1e6))};
  settings.instance.threads = options.threads;
  const std::unique_ptr<Runner> runner = make_runner(options.kind, program, settings);
  Clients clients(
      *runner, requests,
      {.index = options.kind == RunnerKind::kFusion ? std::optional(samples.method()) : std::nullopt});

  const size_t fewest = options.requests > 0 ? options.requests : options.clients;
  const size_t most = options.requests > 0 ? options.requests : kMostTimedRequests;
  clients.send(options.clients, options.seconds * kLoadWarmupShare, options.clients, most);
  const RunnerStats warm = runner->stats();
  Tally tally = clients.send(options.clients, options.seconds, fewest, most);
  result.stats = counts_since(warm, runner->stats());

  result.requests = tally.latencies_us.size() + tally.failed;
  result.failed = tally.failed;
  result.first_error = tally.first_error;
  result.seconds = tally.seconds;
  if (!tally.latencies_us.empty()) {
    result.latency = CallTimes::of(std::move(tally.latencies_us));
    // Requests overlap, so their rate does not follow from their times.
    result.latency->calls_per_second =
        static_cast<double>(result.latency->calls) / std::max(tally.seconds, 1e-9);
  }
  for (const ferrule_port& port : program.ports(FERRULE_INPUT, samples.method()))
    result.first_request.push_back(
        {std::string("inputs/") + port.name, requests[0][result.first_request.size()]});
  for (const Output& output : clients.first_outputs())
    result.first_request.push_back({"outputs/" + output.name, Array::copy_of(output.view())});
  return result;
}

double RunnerBenchmark::batch_fill() const { return ratio_of(stats.rows, stats.row_capacity); }

std::string to_text(const RunnerBenchmark& benchmark) {
  const RunnerBenchmarkOptions& options = benchmark.options;
  const RunnerStats& stats = benchmark.stats;
  std::vector<std::vector<std::string>> rows = {
      {"runner",
       fmt::format("{}, {}, {} of {}", runner_name(options.kind), counted(options.clients, "client"),
                   counted(options.workers, "worker"), counted(options.threads, "thread"))},
      {"method", benchmark.method + ", " + benchmark.isa},
      {"requests", fmt::format("{} in {}, {} failed", benchmark.requests,
                               duration_text(benchmark.seconds * 1e6), benchmark.failed)},
      {"batches",
       fmt::format("{}, {} packed, with {:.1f} rows on average: {:.0f}% full", stats.batches,
                   stats.packed_batches, ratio_of(stats.rows, stats.batches), 100 * benchmark.batch_fill())}};
  if (stats.tokens > 0) {
    rows.push_back({"tokens", fmt::format("{}, {:.0f}% of them padding", stats.tokens,
                                          100 * ratio_of(stats.padding_tokens, stats.tokens))});
  }
  if (!benchmark.latency) return table_text(rows, "<<");
  for (std::vector<std::string>& row : percentile_rows(*benchmark.latency)) rows.push_back(std::move(row));
  rows.push_back({"requests/s", fmt::format("{:.1f}", benchmark.latency->calls_per_second)});
  return table_text(rows, "<<") + '\n' + histogram_text(*benchmark.latency);
}

}  // namespace ferrule::tools
