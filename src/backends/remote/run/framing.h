// Whole, checked messages on a transport.
#pragma once

#include "backends/remote/run/protocol.h"
#include "base/memory.h"
#include "ferrule/remote.h"

namespace ferrule::remote {

inline constexpr uint32_t kForever = UINT32_MAX;

enum class Outcome { kDone, kTimedOut, kClosed, kGarbage, kNoMemory, kCancelled };

/// Assigning a new one would take a kilobyte of stack.
inline void forget_error(Status& status) { status.fail(FERRULE_OK); }

/// A transport, and how long to wait on it.
class Wire {
 public:
  /// `whole_ms` is for all that is done with this object.
  Wire(const ferrule_transport& transport, uint32_t whole_ms);

  /// Only ever brings the deadline nearer.
  void end_within(uint32_t ms);
  uint32_t time_left() const;
  uint32_t whole_ms() const { return whole_ms_; }

  /// Fills in the header's size and checksums. A payload that lies right after it goes in the same write.
  Outcome send(Header& header, ByteSpan payload) const;
  /// Adds at least 1 to `filled`, up to `end`.
  Outcome receive(std::byte* buffer, size_t& filled, size_t end) const;

  /// The longest wait for a message to begin, and within one.
  uint32_t idle_ms = kForever;
  uint32_t stall_ms = kForever;
  /// As in ferrule_instance_options. It is asked while the line is silent.
  int (*should_stop)(void* context) = nullptr;
  void* stop_context = nullptr;

 private:
  /// Calls `move(ms)`, which sends or receives up to `asked` bytes, until it has moved some or `wait_ms` is
  /// over.
  template <class Move>
  Outcome move_within(uint32_t wait_ms, size_t asked, size_t& moved, Move move) const;
  uint32_t now_ms() const;
  Outcome write(ByteSpan bytes) const;

  const ferrule_transport& transport_;
  uint32_t started_ms_ = 0;
  uint32_t whole_ms_ = kForever;
};

/// Room for one message, with its payload aligned to kAlignment.
class MessageBuffer {
 public:
  /// If it has to grow, it keeps its first `kept` bytes, the header's included.
  [[nodiscard]] bool reserve(const Allocator& allocator, uint64_t payload_bytes, size_t kept, Status& status);
  size_t capacity() const { return bytes_.size() - kAlignment; }

  Header& header() const { return *reinterpret_cast<Header*>(start()); }
  std::byte* start() const { return payload() - sizeof(Header); }
  std::byte* payload() const { return bytes_.data() + kAlignment; }

 private:
  Bytes bytes_;
};

/// Reads a message's header, and then perhaps its payload. A small message takes one read.
class Inbox {
 public:
  [[nodiscard]] bool init(const Allocator& allocator, Status& status);

  /// Ends the last message. After kGarbage some bytes have been dropped, and it may be called again.
  Outcome read_header(const Wire& wire);
  /// Makes room for `trusted_bytes` at once, and for the rest only as it arrives.
  Outcome read_payload(const Wire& wire, uint64_t trusted_bytes, Status& status);
  Outcome skip_payload(const Wire& wire);
  /// Like read_payload(), into a buffer of its own.
  Outcome read_payload_into(MessageBuffer& buffer, const Wire& wire, Status& status);

  /// Forgets what has arrived, and tells whether anything had that was not yet read as a message.
  bool clear();

  const Header& header() const { return buffer_.header(); }
  ByteSpan payload() const { return {buffer_.payload(), static_cast<size_t>(header().payload_bytes)}; }

 private:
  void drop(size_t bytes);
  Outcome complete(MessageBuffer& buffer, size_t& filled, const Wire& wire, Status& status);

  Allocator allocator_{};
  MessageBuffer buffer_;
  /// Both count from the header's start.
  size_t filled_ = 0;
  size_t taken_ = 0;
};

}  // namespace ferrule::remote
