#include "cli/bench_runner.h"

#include <fmt/core.h>

#include <iostream>

#include "cli/array_files.h"
#include "cli/delegates.h"
#include "tools/runner_benchmark.h"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

/// The compiler finds these inputs itself, so the flags can only agree with it.
void check_named_inputs(const RunnerFlags& flags, const Program& program, size_t method) {
  const std::vector<ferrule_port> ports = program.ports(FERRULE_INPUT, method);
  const ferrule_batching batching = program.batching(method);
  const auto find = [&](const char* flag, const std::string& name) {
    try {
      return program.find_port(FERRULE_INPUT, name, method);
    } catch (const Error& error) {
      throw Error(std::string(flag) + ": " + error.what());
    }
  };
  if (flags.mask && static_cast<int>(find("--maskName", *flags.mask)) != batching.mask) {
    throw Error(fmt::format(
        "--maskName: input {} is not the mask; the program was compiled with {}\n  give the source model to "
        "use it",
        tools::in_quotes(*flags.mask),
        batching.mask < 0 ? "none" : tools::in_quotes(ports[static_cast<size_t>(batching.mask)].name)));
  }
  if (flags.dynamic_input && ports[find("--dynamicInputName", *flags.dynamic_input)].length_axis < 0) {
    throw Error(fmt::format(
        "--dynamicInputName: the compiler did not find input {} to be a sequence{}",
        tools::in_quotes(*flags.dynamic_input),
        batching.why_not_packed != nullptr ? ": " + tools::printable(batching.why_not_packed) : ""));
  }
}

}  // namespace

void bench_runner(const Request& request, const tools::Samples& samples) {
  const RunnerFlags& flags = request.runner;
  check_named_inputs(flags, samples.program(), samples.method());
  const bool is_fused = samples.program().method_count() > 1;
  const tools::RunnerBenchmark benchmark = tools::run_runner_benchmark(
      samples, {.kind = tools::runner_kind(!flags.name.empty() ? flags.name
                                           : is_fused          ? "fusion"
                                                               : "model"),
                .clients = flags.clients > 0 ? static_cast<size_t>(flags.clients) : tools::kDefaultClients,
                .workers = static_cast<size_t>(flags.workers),
                .threads = static_cast<size_t>(request.threads),
                .max_batch = static_cast<size_t>(flags.max_batch),
                .batch_timeout = flags.timeout + static_cast<double>(flags.timeout_us) / 1e6,
                .rows = flags.rows,
                .seconds = request.seconds,
                .requests = static_cast<size_t>(request.calls)});
  if (!benchmark.fallback_reason.empty()) warn_of_fallback(benchmark.fallback_reason.c_str());
  std::cout << (request.json ? to_json(benchmark) : to_text(benchmark)) << std::flush;
  if (!request.output.empty()) write_arrays(request.output, benchmark.first_request);
  if (benchmark.failed > 0) {
    throw Error(fmt::format("{} of {} requests failed, such as: {}", benchmark.failed, benchmark.requests,
                            benchmark.first_error));
  }
}

}  // namespace ferrule::cli
