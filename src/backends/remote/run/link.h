// A client's session with a worker.
#pragma once

#include <atomic>

#include "backends/remote/run/framing.h"
#include "platform/line.h"

namespace ferrule::remote {

/// Holds a lock that sleeps, and is never held across calls of the runtime.
class Turn {
 public:
  explicit Turn(std::atomic<uint32_t>& lock);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

 private:
  std::atomic<uint32_t>& lock_;
};

/// What one user of a link brings to an exchange.
struct Caller {
  Inbox inbox;
  uint32_t timeout_ms = 0;
  int (*should_stop)(void* context) = nullptr;
  void* stop_context = nullptr;
};

/// The delegates of one instance share a socket, and all users of a serial line or a transport share that.
/// A fault ends the session, so that no later exchange can meet what is left of an earlier one.
class Link {
 public:
  /// Finds or makes the link, unconnected. Null on failure.
  static Link* join(const ferrule_instance_options& options, const Allocator& allocator, Status& status);
  void leave();

  explicit Link(const Allocator& allocator) : allocator_(allocator) {}
  const Allocator& allocator() const { return allocator_; }

  /// Guards all of the functions below.
  std::atomic<uint32_t> lock{0};

  /// Differs for each session that this link has had, and is 0 while it has none.
  uint32_t epoch() const { return session_ != 0 ? sessions_ : 0; }
  const Limits& limits() const { return limits_; }
  /// Whether the last session was ended from the other side, which a new one may cure.
  bool was_hung_up() const { return was_hung_up_; }

  [[nodiscard]] bool connect(Caller& caller, Status& status);
  /// Leaves the answer in the caller's inbox. It may take `answer_bytes`, or if that is 0, what it needs.
  [[nodiscard]] bool exchange(Caller& caller, Header& request, ByteSpan payload, uint64_t answer_bytes,
                              Status& status);
  /// For a request that has no answer.
  void tell(Header& request);

  /// Each names the worker in `status`, and is false. The last also ends the session.
  bool fail(ferrule_code code, const char* what, Status& status) const;
  bool fail_as_garbage(Status& status);

 private:
  bool init(const void* owner, const char* address, const char* token, Status& status);
  bool greet(Caller& caller, Status& status);
  Outcome send(const Wire& wire, Header& request, ByteSpan payload);
  bool read_notice(Inbox& inbox, Status& status);
  bool pass_on_error(const Inbox& inbox, Status& status) const;
  bool break_off(Outcome outcome, const Caller& caller, Status& status);
  void end_session();

  Allocator allocator_;
  Link* next_ = nullptr;
  size_t users_ = 0;
  /// Links are shared where both of these are equal. A caller's transport has an empty address.
  const void* owner_ = nullptr;
  Array<char> address_;
  Array<char> token_;

  platform::Line line_;
  ferrule_transport transport_{};
  Limits limits_{};
  uint32_t session_ = 0;
  uint32_t sessions_ = 0;
  uint32_t sequence_ = 0;
  bool has_faulted_ = false;
  bool was_hung_up_ = false;
};

}  // namespace ferrule::remote
