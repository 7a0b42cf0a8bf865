#include "backends/remote/run/link.h"

#include <algorithm>
#include <cstring>

#include "platform/platform.h"
#include "platform/stop.h"

namespace ferrule::remote {
namespace {

/// A greeting may be lost on a line, or be taken for the rest of a vanished client's message.
constexpr uint32_t kFirstRepeatMs = 400;
/// A socket may end at an emulator's serial port, and so hold stale bytes, but not many.
constexpr uint32_t kMostMsAfterJunk = 2000;
constexpr uint32_t kFarewellMs = 1000;
/// Where only the worker knows an answer's size.
constexpr uint64_t kMostAnswerBytes = uint64_t{1} << 32;

enum LockState : uint32_t { kFree, kHeld, kContended };

std::atomic<uint32_t> links_lock{kFree};
Link* links = nullptr;

const char* given_or_from_environment(const char* given, const char* variable) {
  if (given == nullptr || *given == '\0') given = platform::environment_variable(variable);
  return given != nullptr ? given : "";
}

bool copy_text(const char* text, const Allocator& allocator, Array<char>& copy, Status& status) {
  if (!copy.allocate(allocator, std::strlen(text) + 1, status)) return false;
  std::memcpy(copy.data(), text, copy.size());
  return true;
}

}  // namespace

Turn::Turn(std::atomic<uint32_t>& lock) : lock_(lock) {
  uint32_t expected = kFree;
  if (lock.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) return;
  while (lock.exchange(kContended, std::memory_order_acquire) != kFree)
    platform::wait_while(lock, kContended);
}

Turn::~Turn() {
  if (lock_.exchange(kFree, std::memory_order_release) == kContended) platform::wake_all(lock_);
}

Link* Link::join(const ferrule_instance_options& options, const Allocator& allocator, Status& status) {
  const ferrule_transport* transport = options.transport;
  const char* address =
      transport != nullptr ? "" : given_or_from_environment(options.remote, "FERRULE_REMOTE");
  const char* token = given_or_from_environment(options.token, "FERRULE_TOKEN");
  const char* fault = nullptr;
  if (transport == nullptr && *address == '\0') {
    fault =
        "no worker's address was given: start `ferrule worker --listen ADDRESS`, and give that address "
        "with --remote, remote= or FERRULE_REMOTE";
  } else if (transport != nullptr && (transport->send == nullptr || transport->receive == nullptr)) {
    fault = "the transport lacks a function";
  } else if (std::strlen(token) > FERRULE_MAX_TOKEN_BYTES) {
    fault = "the token is longer than 256 bytes";
  }
  if (fault != nullptr) return status.fail(FERRULE_INVALID_ARGUMENT, fault), nullptr;

  // Instances that share an arena run one at a time, so they lose nothing by sharing a socket too.
  const void* owner = transport;
  if (transport == nullptr && !platform::Line::is_serial(address)) owner = options.arena;
  const Turn turn(links_lock);
  Link* link = links;
  while (link != nullptr && (link->owner_ != owner || link->address_.data() != std::string_view(address) ||
                             link->token_.data() != std::string_view(token)))
    link = link->next_;
  if (link == nullptr) {
    Owned<Link> made(create<Link>(allocator, status));
    if (made == nullptr || !made->init(owner, address, token, status)) return nullptr;
    made->transport_ = transport != nullptr ? *transport : made->line_.transport();
    made->next_ = links;
    links = link = made.release();
  }
  ++link->users_;
  return link;
}

bool Link::init(const void* owner, const char* address, const char* token, Status& status) {
  owner_ = owner;
  // Where there is a clock, answers to an earlier process are then unlikely even to bear the same numbers.
  sequence_ = static_cast<uint32_t>(platform::now_ns());
  return copy_text(address, allocator_, address_, status) && copy_text(token, allocator_, token_, status);
}

void Link::leave() {
  {
    const Turn turn(links_lock);
    if (--users_ > 0) return;
    Link** place = &links;
    while (*place != this) place = &(*place)->next_;
    *place = next_;
  }
  destroy(this);
}

bool Link::fail(ferrule_code code, const char* what, Status& status) const {
  const char* address = address_.data();
  return status.fail(code, *address != '\0' ? +"the worker at " : +"the worker", Printable{address}, what);
}

void Link::end_session() {
  session_ = 0;
  has_faulted_ = true;
  line_.close();
}

bool Link::fail_as_garbage(Status& status) {
  end_session();
  return fail(FERRULE_BACKEND_FAULT,
              " sent garbage: the line damages bytes, or what is there is not a Ferrule worker", status);
}

bool Link::break_off(Outcome outcome, const Caller& caller, Status& status) {
  if (outcome == Outcome::kGarbage) return fail_as_garbage(status);
  end_session();
  was_hung_up_ = outcome == Outcome::kClosed;
  if (outcome == Outcome::kClosed)
    return fail(FERRULE_BACKEND_FAULT, " closed the connection, or died", status);
  if (outcome == Outcome::kNoMemory) return false;
  if (outcome == Outcome::kCancelled) return fail_as_cancelled(status);
  fail(FERRULE_BACKEND_FAULT, " did not answer within the timeout of ", status);
  return status.add(caller.timeout_ms, " ms");
}

bool Link::pass_on_error(const Inbox& inbox, Status& status) const {
  const Header& header = inbox.header();
  const bool keeps_code = header.kind == Kind::kAnswer &&
                          (header.code <= FERRULE_BACKEND_FAULT || header.code == FERRULE_PAST_LIMIT);
  fail(keeps_code ? static_cast<ferrule_code>(header.code) : FERRULE_BACKEND_FAULT, ": ", status);
  const char* text = reinterpret_cast<const char*>(inbox.payload().data());
  for (const char* const end = text + inbox.payload().size();; ++text) {
    const char* const line = text;
    while (text != end && *text != '\n') ++text;
    status.add(Printable{{line, text}, /*may_shorten=*/false}, text != end ? +"\n" : +"");
    if (text == end) return false;
  }
}

/// A worker that hangs up says why first, and that may still be waiting when a write fails.
bool Link::read_notice(Inbox& inbox, Status& status) {
  const Wire wire(transport_, kFarewellMs);
  return inbox.read_header(wire) == Outcome::kDone && inbox.header().kind == Kind::kNotice &&
         inbox.header().payload_bytes <= kMaxErrorBytes &&
         inbox.read_payload(wire, kMaxErrorBytes, status) == Outcome::kDone;
}

Outcome Link::send(const Wire& wire, Header& request, ByteSpan payload) {
  request.session = session_;
  request.sequence = ++sequence_;
  request.patience_ms = wire.whole_ms();
  return wire.send(request, payload);
}

bool Link::connect(Caller& caller, Status& status) {
  if (session_ != 0) return true;
  was_hung_up_ = false;
  if (address_[0] != '\0') {
    if (!line_.open(address_.data(), caller.timeout_ms, status)) return false;
  } else if (has_faulted_ && transport_.reconnect != nullptr &&
             transport_.reconnect(transport_.context, caller.timeout_ms) == 0) {
    return fail(FERRULE_IO_ERROR, " cannot be reached again", status);
  }
  if (greet(caller, status)) return true;
  end_session();
  return false;
}

/// The line keeps its order, so whatever is stale comes before the answer to the last greeting.
bool Link::greet(Caller& caller, Status& status) {
  Inbox& inbox = caller.inbox;
  inbox.clear();
  Wire wire(transport_, caller.timeout_ms);
  const uint32_t first = sequence_ + 1;
  bool has_met_junk = false;
  Outcome outcome = Outcome::kTimedOut;
  for (uint64_t waited_ms = 0; outcome != Outcome::kClosed && outcome != Outcome::kNoMemory;) {
    if (outcome == Outcome::kTimedOut) {
      if (waited_ms >= caller.timeout_ms || wire.time_left() == 0) break;
      wire.idle_ms = wire.stall_ms =
          static_cast<uint32_t>(std::min(waited_ms + kFirstRepeatMs, caller.timeout_ms - waited_ms));
      waited_ms += wire.idle_ms;
      Header hello{.kind = Kind::kHello};
      // If this fails, reading tells why.
      send(wire, hello, std::as_bytes(std::span(token_.data(), token_.size() - 1)));
    }
    outcome = inbox.read_header(wire);
    if (outcome == Outcome::kDone && inbox.header().is_from_worker()) {
      if (inbox.header().version != kProtocolVersion) {
        fail(FERRULE_UNSUPPORTED, " speaks version ", status);
        return status.add(inbox.header().version, " of the protocol, and this runtime version ",
                          kProtocolVersion, ": use the same Ferrule on both sides");
      }
      const Header answer = inbox.header();
      const bool is_awaited =
          answer.kind == Kind::kNotice ? line_.is_socket() : answer.sequence - first <= sequence_ - first;
      if (!is_awaited || answer.payload_bytes > kMaxErrorBytes) continue;
      outcome = inbox.read_payload(wire, kMaxErrorBytes, status);
      if (outcome == Outcome::kDone && answer.code != FERRULE_OK) return pass_on_error(inbox, status);
      if (outcome == Outcome::kDone && answer.sequence == sequence_) {
        if (answer.session == 0 || answer.payload_bytes != sizeof(limits_)) return fail_as_garbage(status);
        std::memcpy(&limits_, inbox.payload().data(), sizeof(limits_));
        session_ = answer.session;
        ++sessions_;
        return true;
      }
    }
    if (outcome != Outcome::kGarbage) continue;
    has_met_junk = true;
    if (line_.is_socket()) wire.end_within(kMostMsAfterJunk);
  }
  return break_off(has_met_junk ? Outcome::kGarbage : outcome, caller, status);
}

bool Link::exchange(Caller& caller, Header& request, ByteSpan payload, uint64_t answer_bytes,
                    Status& status) {
  Inbox& inbox = caller.inbox;
  inbox.clear();
  Wire wire(transport_, caller.timeout_ms);
  wire.should_stop = caller.should_stop;
  wire.stop_context = caller.stop_context;
  Outcome outcome = send(wire, request, payload);
  if (outcome == Outcome::kDone) {
    outcome = inbox.read_header(wire);
    if (outcome != Outcome::kDone) return break_off(outcome, caller, status);
    const Header& answer = inbox.header();
    const bool is_ours =
        answer.kind == Kind::kAnswer && answer.session == session_ && answer.sequence == sequence_;
    const bool is_error = answer.kind == Kind::kNotice || answer.code != FERRULE_OK;
    const uint64_t most_bytes = is_error           ? kMaxErrorBytes
                                : answer_bytes > 0 ? answer_bytes
                                                   : kMostAnswerBytes;
    if (answer.version != kProtocolVersion || (!is_ours && answer.kind != Kind::kNotice) ||
        answer.payload_bytes > most_bytes)
      return fail_as_garbage(status);
    outcome = inbox.read_payload(wire, answer_bytes, status);
    if (outcome != Outcome::kDone) return break_off(outcome, caller, status);
    if (is_ours) return !is_error || pass_on_error(inbox, status);
  } else if (outcome != Outcome::kClosed || !read_notice(inbox, status)) {
    return break_off(outcome, caller, status);
  }
  break_off(Outcome::kClosed, caller, status);
  return pass_on_error(inbox, status);
}

void Link::tell(Header& request) {
  if (send(Wire(transport_, kFarewellMs), request, {}) != Outcome::kDone) end_session();
}

}  // namespace ferrule::remote
