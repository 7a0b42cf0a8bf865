// A worker that serves many clients, each in a process of its own, so that none can crash or hold the rest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace ferrule::worker {

struct ServerOptions {
  std::string listen;
  std::string token;
  /// The next worker, for programs that delegate again.
  std::string remote, remote_token;
  std::string device;
  size_t threads = 1;
  size_t max_connections = 64;
  /// Of all clients together. 0 is three quarters of the machine's memory.
  uint64_t max_memory_bytes = 0;
  uint32_t call_ms = 600'000;
  /// Where these are 0, ferrule_worker_options has the defaults.
  uint64_t max_program_bytes = 0, max_message_bytes = 0;
  uint32_t handshake_ms = 0, stall_ms = 0, idle_ms = 0;
  bool ends_with_input = false;
};

/// Serves until SIGTERM or SIGINT, or throws. It forks, so the process must have no other thread.
void serve(const ServerOptions& options, const std::function<void(const std::string& address)>& on_listening);

}  // namespace ferrule::worker
