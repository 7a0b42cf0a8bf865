// The process that serves one client, and what the server knows of it.
#pragma once

#include <atomic>
#include <span>
#include <string>

#include "platform/line.h"
#include "worker/server.h"

namespace ferrule::worker {

/// In memory that all of a worker's processes share.
struct alignas(64) Account {
  std::atomic<uint64_t> memory_bytes{0};
  /// The number of the present request in the high half, and in the low half how many milliseconds it may
  /// take; 0 between requests. The server watches the clock, which spares each call from reading it.
  std::atomic<uint64_t> request{0};
};
static_assert(std::atomic<uint64_t>::is_always_lock_free);

/// One line on standard error.
void log_line(const std::string& text);

/// To be called after a fork.
[[noreturn]] void serve_client(platform::Line& line, const ServerOptions& options,
                               std::span<Account> accounts, Account& own);

}  // namespace ferrule::worker
