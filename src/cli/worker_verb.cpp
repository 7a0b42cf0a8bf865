#include <iostream>

#include "base/limits.h"
#include "cli/flag_reader.h"
#include "cli/verbs.h"
#include "tools/wording.h"
#include "worker/server.h"

namespace ferrule::cli {
namespace {

constexpr int64_t kMostConnections = 4096;

}  // namespace

void worker_verb(const Request& request) {
  const FlagReader flags(request.server);
  worker::ServerOptions options;
  if (flags.find("--local") != nullptr) {
    options.ends_with_input = true;
    options.max_program_bytes = options.max_message_bytes = options.max_memory_bytes = kMaxElements;
    options.call_ms = options.handshake_ms = options.stall_ms = UINT32_MAX;
  }
  flags.address("--listen", options.listen);
  flags.address("--remote", options.remote);
  options.remote_token = options.token = flags.token();
  flags.text("--remote-token", options.remote_token);
  flags.text("--device", options.device);
  flags.count("--threads", kMaxThreads, options.threads);
  flags.count("--max-connections", kMostConnections, options.max_connections);
  flags.size("--max-program", options.max_program_bytes);
  flags.size("--max-message", options.max_message_bytes);
  flags.size("--max-memory", options.max_memory_bytes);
  flags.seconds("--handshake-timeout", options.handshake_ms);
  flags.seconds("--stall-timeout", options.stall_ms);
  flags.seconds("--idle-timeout", options.idle_ms);
  flags.seconds("--call-timeout", options.call_ms);
  worker::serve(options, [](const std::string& address) {
    std::cout << "listening on " << tools::printable(address) << std::endl;
  });
}

}  // namespace ferrule::cli
