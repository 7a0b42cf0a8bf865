// One client's socket: buffered, and with a limit on how long and how much it reads.
#pragma once

#include <sys/types.h>

#include <array>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "serve/limits.h"
#include "worker/descriptor.h"

namespace ferrule::serve {

/// One thread uses it, but any may call waiting_since() and evict().
class Connection {
 public:
  enum class Fault { kNone, kOverAllowance, kStalled, kClosed };

  /// `stop` is a descriptor that becomes readable when the server is to end.
  Connection(worker::Descriptor socket, const Limits& limits, int stop);

  /// False if no further request comes.
  bool await_request();
  /// Reading fails after this many more bytes.
  void allow(size_t bytes) { allowance_ = bytes; }
  /// Negative on a fault. The stream's end is one, so that half a request never passes for a whole one.
  ssize_t read(char* data, size_t most);
  /// A small write waits for flush(), so that a reply's headers and body leave in one packet.
  bool write(std::string_view bytes);
  bool flush() { return send({}); }
  Fault fault() const { return fault_; }

  /// In between, the client waits for the server, and cannot be evicted. False if it has been.
  bool begin_work();
  void end_work();

  /// Since when the client has made no progress. Nothing while it is the server's turn.
  std::optional<Clock::time_point> waiting_since() const;
  /// Ends it, if it has made no progress since then.
  bool evict(Clock::time_point since);

  /// Drops what the client still sends, for a while: closing on unread bytes would destroy the reply.
  void linger();
  void close();

 private:
  bool fill();
  bool send(std::string_view bytes);
  bool wait(short event, Clock::time_point deadline, bool is_idle);
  bool wait_in_message(short event);
  void count(size_t bytes);
  void mark_progress();

  const Limits& limits_;
  const int stop_;
  std::optional<Clock::time_point> drain_deadline_;
  Fault fault_ = Fault::kNone;
  size_t allowance_ = 0;
  size_t bytes_since_progress_ = 0;
  std::array<char, 32768> received_;
  std::string_view unread_;
  std::string unsent_;

  /// For changes to these by their own thread, and for any use by another.
  mutable std::mutex mutex_;
  worker::Descriptor socket_;
  Clock::time_point progress_ = Clock::now();
  bool is_working_ = false;
  bool is_evicted_ = false;
};

}  // namespace ferrule::serve
