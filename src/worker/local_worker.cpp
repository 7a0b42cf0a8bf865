#include "worker/local_worker.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <set>
#include <tuple>

#include "format/file.h"
#include "ir/status_error.h"
#include "runtime/calls/nested_program.h"

extern char** environ;

namespace ferrule::worker {
namespace {

/// A socket's path has room for about 100 bytes.
constexpr size_t kLongestFolder = 60;
/// A file must not be able to start processes without end.
constexpr size_t kMostLocalWorkers = 16;

std::string private_address() {
  const char* given = std::getenv("TMPDIR");
  const bool is_usable = given != nullptr && std::strlen(given) <= kLongestFolder && access(given, W_OK) == 0;
  std::random_device random;
  return fmt::format("unix:{}/ferrule-{:08x}{:08x}.sock", is_usable ? given : "/tmp", random(), random());
}

/// The socket's mode keeps others out, and a token meant for another worker would keep our own client out.
std::vector<char*> environment_without_token() {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("FERRULE_TOKEN=")) kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return kept;
}

bool read_a_line(int descriptor) {
  for (char letter = 0; letter != '\n';) {
    const ssize_t got = read(descriptor, &letter, 1);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
  }
  return true;
}

/// A program's place, its method and the workers above it. A file may give all its delegates one blob, at
/// every level, and each way down must not be walked anew.
using Visited = std::set<std::tuple<const std::byte*, size_t, size_t>>;

size_t depth_of(std::span<const std::byte> bytes, size_t method, size_t above, Visited& visited) {
  if (!visited.emplace(bytes.data(), method, above).second) return above;
  if (above > kMostLocalWorkers)
    throw Error(fmt::format("the program needs more than {} workers in a row: start them yourself",
                            kMostLocalWorkers));
  File file;
  Status status;
  if (!open_file(bytes, FERRULE_CHECK_NO_WEIGHTS, file, status)) throw to_error(status);
  size_t depth = above;
  if (method >= file.metadata->methods()->size()) return depth;
  for (const fb::DelegateInfo* delegate :
       *at(file.metadata->methods(), static_cast<int64_t>(method))->delegates()) {
    if (text(delegate->backend()) == "remote")
      depth = std::max(depth, depth_of(file.weight(delegate->blob()), 0, above + 1, visited));
    if (text(delegate->backend()) != kNestedProgram) continue;
    NestedPart part;
    if (!open_nested(file.weight(delegate->blob()), part, status)) throw to_error(status);
    depth = std::max(depth, depth_of(part.bytes, part.method, above, visited));
  }
  return depth;
}

}  // namespace

size_t remote_depth(const Program& program, size_t method) {
  Visited visited;
  return depth_of(program.bytes(), method, 0, visited);
}

LocalWorker::Process::~Process() {
  input.close();
  while (id > 0 && waitpid(id, nullptr, 0) < 0 && errno == EINTR) continue;
}

void LocalWorker::Process::start(std::vector<std::string> arguments) {
  std::vector<char*> pointers;
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  Pipe to_worker;
  Pipe from_worker;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, to_worker.read_end.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, from_worker.write_end.get(), STDOUT_FILENO);
  const int error =
      posix_spawn(&id, pointers[0], &actions, nullptr, pointers.data(), environment_without_token().data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    id = 0;
    errno = error;
    throw system_error("start a local worker");
  }
  input = std::move(to_worker.write_end);
  from_worker.write_end.close();
  if (!read_a_line(from_worker.read_end.get()))
    throw Error("a local worker could not start", FERRULE_IO_ERROR);
}

LocalWorker::LocalWorker(const Options& options) : processes_(options.depth) {
  for (size_t i = options.depth; i-- > 0;) {
    const std::string next = std::exchange(address_, private_address());
    std::vector<std::string> arguments = {options.command,
                                          "worker",
                                          "--local",
                                          "--listen",
                                          address_,
                                          "--threads",
                                          std::to_string(options.threads)};
    if (!next.empty()) arguments.push_back("--remote=" + next);
    if (!options.device.empty()) arguments.push_back("--device=" + options.device);
    processes_[i].start(std::move(arguments));
  }
}

}  // namespace ferrule::worker
