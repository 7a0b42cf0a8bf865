#include "worker/client_process.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "ferrule/backends.h"
#include "ferrule/runtime.hpp"
#include "platform/platform.h"
#include "tools/wording.h"

namespace ferrule::worker {
namespace {

/// A client should meet its own timeout, which it can explain best, before the worker's.
constexpr uint64_t kPatienceMarginMs = 500;

struct Metering {
  std::span<Account> accounts;
  Account& own;
  uint64_t most_bytes;
  uint32_t call_ms;
  uint64_t requests = 0;
};

uint64_t default_memory_bytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * platform::page_bytes() / 4 * 3;
}

void* allocate_counted(void* context, size_t bytes, size_t alignment) {
  const Metering& metering = *static_cast<Metering*>(context);
  // Counted first, so that two processes cannot both take the last of it.
  metering.own.memory_bytes += bytes;
  uint64_t total = 0;
  for (const Account& account : metering.accounts) total += account.memory_bytes;
  void* memory = nullptr;
  if (bytes <= metering.most_bytes && total <= metering.most_bytes) {
    memory = platform::default_allocator().allocate(nullptr, bytes, alignment);
  } else {
    log_line("refused " + tools::quantity_text(static_cast<double>(bytes), "B") +
             ", which would pass --max-memory");
  }
  if (memory == nullptr) metering.own.memory_bytes -= bytes;
  return memory;
}

void release_counted(void* context, void* memory, size_t bytes) {
  platform::default_allocator().release(nullptr, memory, bytes);
  static_cast<Metering*>(context)->own.memory_bytes -= bytes;
}

void announce_request(void* context, uint32_t patience_ms) {
  Metering& metering = *static_cast<Metering*>(context);
  const uint64_t ms = std::min<uint64_t>(patience_ms + kPatienceMarginMs, metering.call_ms);
  metering.own.request.store(patience_ms != 0 ? ++metering.requests << 32 | ms : 0,
                             std::memory_order_relaxed);
}

}  // namespace

void log_line(const std::string& text) { std::fputs(("worker: " + text + '\n').c_str(), stderr); }

void serve_client(platform::Line& line, const ServerOptions& options, std::span<Account> accounts,
                  Account& own) {
  Metering metering{accounts, own,
                    options.max_memory_bytes != 0 ? options.max_memory_bytes : default_memory_bytes(),
                    options.call_ms};
  const ferrule_allocator allocator{allocate_counted, release_counted, &metering};
  ferrule_load_options load{.struct_size = sizeof(load), .allocator = &allocator};
  load.backends = ferrule_builtin_backends(&load.backend_count);
  ferrule_instance_options instance{.struct_size = sizeof(instance),
                                    .device = detail::or_null(options.device),
                                    .remote = detail::or_null(options.remote),
                                    .token = detail::or_null(options.remote_token)};
  const ferrule_worker_options worker{.struct_size = sizeof(worker),
                                      .load = &load,
                                      .instance = &instance,
                                      .token = options.token.c_str(),
                                      .max_program_bytes = options.max_program_bytes,
                                      .max_message_bytes = options.max_message_bytes,
                                      .is_connection = line.is_socket() ? 1 : 0,
                                      .handshake_ms = options.handshake_ms,
                                      .stall_ms = options.stall_ms,
                                      .idle_ms = options.idle_ms,
                                      .watch = announce_request,
                                      .watch_context = &metering};
  const ferrule_transport transport = line.transport();
  ferrule_status status{};
  // One pool serves all of a client's instances, so that it cannot start threads without end.
  if (options.threads > 1) ferrule_thread_pool_create(options.threads, nullptr, &instance.pool, &status);
  if (status.code == FERRULE_OK) ferrule_worker_serve(&transport, &worker, &status);
  if (status.code != FERRULE_OK) log_line(std::string("dropped a client: ") + status.message);
  _exit(0);
}

}  // namespace ferrule::worker
