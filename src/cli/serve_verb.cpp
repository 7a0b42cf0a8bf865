#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <iostream>
#include <thread>

#include "base/limits.h"
#include "cli/delegates.h"
#include "cli/flag_reader.h"
#include "cli/verbs.h"
#include "serve/model_files.h"
#include "serve/server.h"
#include "tools/backend_report.h"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

constexpr int64_t kMostOfAnything = int64_t{1} << 24;
/// The JSON reader recurses.
constexpr int64_t kMostJsonDepth = 1000;
constexpr size_t kMostDefaultWorkers = 8;
/// Below the limit on connections, each of which has one request at a time.
constexpr size_t kDefaultQueue = 512;

serve::Limits read_limits(const FlagReader& flags) {
  serve::Limits limits;
  flags.size("--max-body", limits.body_bytes);
  flags.size("--max-bodies", limits.all_body_bytes);
  flags.size("--max-header", limits.header_bytes);
  flags.count("--max-depth", kMostJsonDepth, limits.json_depth);
  flags.count("--max-connections", kMostOfAnything, limits.connections);
  flags.count("--max-sequences", kMostOfAnything, limits.sequences);
  flags.seconds("--idle-timeout", limits.idle_ms);
  flags.seconds("--stall-timeout", limits.stall_ms);
  flags.seconds("--sequence-timeout", limits.sequence_idle_ms);
  flags.seconds("--drain-timeout", limits.drain_ms);
  return limits;
}

serve::RunnerWishes read_wishes(const Request& request, const FlagReader& flags) {
  serve::RunnerWishes wishes{.drop_padding = request.drop_padding};
  RunnerOptions& options = wishes.options;
  options.workers = std::clamp<size_t>(ferrule_usable_cores() / static_cast<size_t>(request.threads), 1,
                                       kMostDefaultWorkers);
  options.max_queue = kDefaultQueue;
  flags.count("--workers", kMaxThreads, options.workers);
  flags.count("--max-queue", kMostOfAnything, options.max_queue);
  flags.count("--max-batch", kMostOfAnything, options.max_batch);
  flags.count("--max-tokens", kMostOfAnything, options.max_tokens);
  if (const std::string* given = flags.find("--batch-timeout")) {
    char* end = nullptr;
    const double seconds = std::strtod(given->c_str(), &end);
    if (given->empty() || *end != '\0' || !(seconds >= 0 && seconds <= 60))
      flags.refuse("--batch-timeout", "a number of seconds from 0 to 60");
    options.timeout = std::chrono::microseconds(std::llround(seconds * 1e6));
  }
  if (const std::string* given = flags.find("--runner")) {
    wishes.kind = tools::find_runner_kind(*given);
    if (!wishes.kind) flags.refuse("--runner", "light, model, host-concat, fusion or pack");
  }
  if (wishes.kind == serve::RunnerKind::kFusion && !request.methods.empty())
    throw UsageError("the fusion runner serves every method, so --method cannot apply");
  return wishes;
}

std::vector<serve::ModelFile> named_files(const Request& request, const FlagReader& flags) {
  std::vector<serve::ModelFile> files = serve::find_model_files(request.files);
  if (const std::string* name = flags.find("--name")) {
    if (files.size() > 1)
      throw UsageError(fmt::format("--name suits one model, but there are {}", files.size()));
    if (name->empty() || name->find('/') != std::string::npos) flags.refuse("--name", "a name with no slash");
    files[0].name = *name;
  }
  for (const serve::ModelFile& file : files) {
    const serve::ModelFile& first = *std::ranges::find(files, file.name, &serve::ModelFile::name);
    if (&first == &file) continue;
    throw UsageError(fmt::format("{} and {} would both be the model {}", tools::printable(first.path),
                                 tools::printable(file.path), tools::in_quotes(file.name)));
  }
  return files;
}

std::unique_ptr<worker::Listener> listen_as_told(const FlagReader& flags) {
  std::string host = "127.0.0.1";
  size_t port = 8000;
  flags.text("--host", host);
  flags.count("--port", UINT16_MAX, port, 0);
  if (host.find(':') != std::string::npos && !host.starts_with('[')) host = '[' + host + ']';
  const std::string place = fmt::format("{}:{}", host, port);
  platform::Address address;
  if (Status status; !address.parse("tcp:" + place, status))
    flags.refuse("--host", "a name or an IP address");
  // Behind a cluster's gateway there is no token, so its lack is only warned of.
  return std::make_unique<worker::Listener>(address, place, /*has_token=*/true);
}

/// The method whose delegates need the longest chain of workers.
size_t most_remote_method(const Program& program) {
  size_t most = 0;
  for (size_t method = 1; method < program.method_count(); ++method) {
    if (worker::remote_depth(program, method) > worker::remote_depth(program, most)) most = method;
  }
  return most;
}

}  // namespace

void serve_verb(const Request& request) {
  const FlagReader flags(request.server);
  const serve::Limits limits = read_limits(flags);
  serve::RunnerWishes wishes = read_wishes(request, flags);
  const std::string token = flags.token();
  const std::vector<serve::ModelFile> files = named_files(request, flags);
  // Before the models, since a compile takes longer to fail.
  std::unique_ptr<worker::Listener> listener = listen_as_told(flags);
  const std::string place = listener->address().substr(std::string_view("tcp:").size());

  std::deque<Delegates> delegates;
  std::deque<serve::Model> models;
  std::vector<serve::Model*> served;
  for (const serve::ModelFile& file : files) {
    Request alone = request;
    alone.files = {file.path};
    const Program program = open_program(alone);
    wishes.method = chosen_method(request, program);
    wishes.options.instance =
        delegates.emplace_back(request, program, wishes.method.value_or(most_remote_method(program)))
            .options();
    const serve::RunnerChoice choice = serve::choose_runner(program, wishes);
    // A runner does not show its instances.
    if (tools::summarise_backends(program).has_fallback)
      warn_of_fallback(Instance(program, wishes.options.instance).fallback_reason());
    served.push_back(&models.emplace_back(file.name, program, choice, limits));
    std::cerr << fmt::format("{}: {}, workers: {}, {}\n", tools::printable(file.name),
                             tools::runner_class(choice.kind), choice.options.workers, choice.note);
  }
  if (token.empty() && !place.starts_with("127.") && !place.starts_with("[::1]"))
    std::cerr << "warning: there is no token, so anybody who can reach " << place << " can use the models\n";

  serve::Service service(std::move(served), limits);
  serve::serve(service, std::move(listener), token,
               [&] { std::cout << "listening on http://" << place << std::endl; });
}

}  // namespace ferrule::cli
