#include "backends/remote/run/framing.h"

#include <algorithm>
#include <cstring>

#include "format/header.h"
#include "platform/platform.h"

namespace ferrule::remote {
namespace {

/// Enough for a token, so that a worker allocates nothing for a stranger.
constexpr size_t kFirstCapacity = FERRULE_MAX_TOKEN_BYTES;
/// Bounds what is read past a message, and so what has to be moved when bytes are dropped.
constexpr size_t kMostReadAhead = 4096;
constexpr uint32_t kMsBetweenPolls = 200;

uint32_t short_checksum(ByteSpan bytes) { return static_cast<uint32_t>(checksum(bytes)); }

uint32_t header_checksum(const Header& header) {
  return short_checksum(bytes_of_value(header).first(offsetof(Header, header_checksum)));
}

bool may_begin_header(const std::byte* bytes, size_t count) {
  for (size_t i = 0; i < count && i < sizeof(kMessageMagic); ++i) {
    if (bytes[i] != static_cast<std::byte>(kMessageMagic >> 8 * i)) return false;
  }
  return true;
}

}  // namespace

Wire::Wire(const ferrule_transport& transport, uint32_t whole_ms) : transport_(transport) {
  end_within(whole_ms);
}

uint32_t Wire::now_ms() const {
  return transport_.now_ms != nullptr ? transport_.now_ms(transport_.context)
                                      : static_cast<uint32_t>(platform::now_ns() / 1'000'000);
}

void Wire::end_within(uint32_t ms) {
  if (ms >= time_left()) return;
  started_ms_ = now_ms();
  whole_ms_ = ms;
}

uint32_t Wire::time_left() const {
  return whole_ms_ == kForever ? kForever : whole_ms_ - std::min(now_ms() - started_ms_, whole_ms_);
}

template <class Move>
Outcome Wire::move_within(uint32_t wait_ms, size_t asked, size_t& moved, Move move) const {
  const bool polls = !platform::kIsBareMetal && should_stop != nullptr;
  while (wait_ms > 0) {
    const uint32_t slice_ms = polls ? std::min(wait_ms, kMsBetweenPolls) : wait_ms;
    const ptrdiff_t count = move(slice_ms);
    if (count < 0 || static_cast<size_t>(count) > asked) return Outcome::kClosed;
    moved += static_cast<size_t>(count);
    if (count > 0) return Outcome::kDone;
    if (polls && should_stop(stop_context) != 0) return Outcome::kCancelled;
    wait_ms -= slice_ms;
  }
  return Outcome::kTimedOut;
}

Outcome Wire::write(ByteSpan bytes) const {
  for (size_t sent = 0; sent < bytes.size();) {
    const ByteSpan rest = bytes.subspan(sent);
    const Outcome outcome = move_within(std::min(time_left(), stall_ms), rest.size(), sent, [&](uint32_t ms) {
      return transport_.send(transport_.context, rest.data(), rest.size(), ms);
    });
    if (outcome != Outcome::kDone) return outcome;
  }
  return Outcome::kDone;
}

Outcome Wire::send(Header& header, ByteSpan payload) const {
  header.payload_bytes = payload.size();
  header.payload_checksum = short_checksum(payload);
  header.header_checksum = header_checksum(header);
  const ByteSpan head = bytes_of_value(header);
  if (payload.data() == head.data() + head.size()) return write({head.data(), head.size() + payload.size()});
  const Outcome outcome = write(head);
  return outcome == Outcome::kDone ? write(payload) : outcome;
}

Outcome Wire::receive(std::byte* buffer, size_t& filled, size_t end) const {
  const uint32_t wait_ms = std::min(time_left(), filled == 0 ? idle_ms : stall_ms);
  return move_within(wait_ms, end - filled, filled, [&](uint32_t ms) {
    return transport_.receive(transport_.context, buffer + filled, end - filled, ms);
  });
}

bool MessageBuffer::reserve(const Allocator& allocator, uint64_t payload_bytes, size_t kept, Status& status) {
  if (bytes_.data() != nullptr && payload_bytes <= capacity()) return true;
  MessageBuffer larger;
  if (!larger.bytes_.allocate(allocator, std::min<uint64_t>(payload_bytes, kMaxElements) + kAlignment,
                              status))
    return false;
  if (kept > 0) std::memcpy(larger.start(), start(), kept);
  bytes_.swap(larger.bytes_);
  return true;
}

bool Inbox::init(const Allocator& allocator, Status& status) {
  allocator_ = allocator;
  return buffer_.reserve(allocator, kFirstCapacity, 0, status);
}

void Inbox::drop(size_t bytes) {
  filled_ -= bytes;
  taken_ = 0;
  if (bytes > 0 && filled_ > 0) std::memmove(buffer_.start(), buffer_.start() + bytes, filled_);
}

bool Inbox::clear() {
  const bool had_bytes = filled_ > taken_;
  filled_ = taken_ = 0;
  return had_bytes;
}

Outcome Inbox::read_header(const Wire& wire) {
  drop(taken_);
  std::byte* const start = buffer_.start();
  while (may_begin_header(start, filled_)) {
    if (filled_ >= sizeof(Header)) {
      if (header().header_checksum != header_checksum(header())) break;
      taken_ = sizeof(Header);
      return Outcome::kDone;
    }
    const size_t end = sizeof(Header) + std::min(buffer_.capacity(), kMostReadAhead);
    if (const Outcome outcome = wire.receive(start, filled_, end); outcome != Outcome::kDone) return outcome;
  }
  size_t junk = 1;
  while (junk < filled_ && !may_begin_header(start + junk, filled_ - junk)) ++junk;
  drop(junk);
  return Outcome::kGarbage;
}

Outcome Inbox::complete(MessageBuffer& buffer, size_t& filled, const Wire& wire, Status& status) {
  const uint64_t bytes = buffer.header().payload_bytes;
  while (filled - sizeof(Header) < bytes) {
    if (filled - sizeof(Header) == buffer.capacity() &&
        !buffer.reserve(allocator_, std::min(bytes, uint64_t{4} * buffer.capacity()), filled, status))
      return Outcome::kNoMemory;
    const size_t end = sizeof(Header) + static_cast<size_t>(std::min<uint64_t>(bytes, buffer.capacity()));
    if (const Outcome outcome = wire.receive(buffer.start(), filled, end); outcome != Outcome::kDone)
      return outcome;
  }
  taken_ = std::min(filled_, sizeof(Header) + static_cast<size_t>(bytes));
  const ByteSpan whole(buffer.payload(), static_cast<size_t>(bytes));
  return short_checksum(whole) == buffer.header().payload_checksum ? Outcome::kDone : Outcome::kGarbage;
}

Outcome Inbox::read_payload(const Wire& wire, uint64_t trusted_bytes, Status& status) {
  if (!buffer_.reserve(allocator_, std::min(header().payload_bytes, trusted_bytes), filled_, status))
    return Outcome::kNoMemory;
  return complete(buffer_, filled_, wire, status);
}

Outcome Inbox::read_payload_into(MessageBuffer& buffer, const Wire& wire, Status& status) {
  if (!buffer.reserve(allocator_, header().payload_bytes, 0, status)) return Outcome::kNoMemory;
  size_t filled = std::min(filled_, sizeof(Header) + buffer.capacity());
  std::memcpy(buffer.start(), buffer_.start(), filled);
  return complete(buffer, filled, wire, status);
}

Outcome Inbox::skip_payload(const Wire& wire) {
  for (uint64_t left = header().payload_bytes; left > filled_ - sizeof(Header);) {
    left -= filled_ - sizeof(Header);
    filled_ = sizeof(Header);
    const size_t end = sizeof(Header) + static_cast<size_t>(std::min<uint64_t>(left, buffer_.capacity()));
    if (const Outcome outcome = wire.receive(buffer_.start(), filled_, end); outcome != Outcome::kDone)
      return outcome;
  }
  taken_ = sizeof(Header) +
           static_cast<size_t>(std::min<uint64_t>(header().payload_bytes, filled_ - sizeof(Header)));
  return Outcome::kDone;
}

}  // namespace ferrule::remote
