#include "serve/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>

namespace ferrule::serve {
namespace {

using std::chrono::milliseconds;

/// Fewer bytes are not progress, or a client could hold its place by sending one now and then.
constexpr size_t kProgressBytes = 16'000;
constexpr size_t kMostUnsentBytes = 16'000;
constexpr milliseconds kLinger{2000};

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Connection::Connection(worker::Descriptor socket, const Limits& limits, int stop)
    : limits_(limits), stop_(stop), socket_(std::move(socket)) {
  const int yes = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
}

bool Connection::await_request() {
  if (unread_.empty() && (!wait(POLLIN, Clock::now() + milliseconds(limits_.idle_ms), true) || !fill()))
    return false;
  mark_progress();
  return true;
}

ssize_t Connection::read(char* data, size_t most) {
  if (allowance_ == 0) fault_ = Fault::kOverAllowance;
  if (fault_ != Fault::kNone || (unread_.empty() && !fill())) return -1;
  const size_t size = unread_.copy(data, std::min(most, allowance_));
  unread_.remove_prefix(size);
  allowance_ -= size;
  return static_cast<ssize_t>(size);
}

bool Connection::write(std::string_view bytes) {
  if (unsent_.size() + bytes.size() > kMostUnsentBytes) return send(bytes);
  unsent_ += bytes;
  return true;
}

bool Connection::begin_work() {
  const std::lock_guard lock(mutex_);
  is_working_ = true;
  return !is_evicted_;
}

void Connection::end_work() {
  drain_deadline_.reset();
  mark_progress();
}

std::optional<Clock::time_point> Connection::waiting_since() const {
  const std::lock_guard lock(mutex_);
  if (is_working_ || is_evicted_) return std::nullopt;
  return progress_;
}

bool Connection::evict(Clock::time_point since) {
  const std::lock_guard lock(mutex_);
  if (is_working_ || progress_ != since) return false;
  is_evicted_ = true;
  if (socket_.get() >= 0) shutdown(socket_.get(), SHUT_RDWR);
  return true;
}

void Connection::linger() {
  shutdown(socket_.get(), SHUT_WR);
  const Clock::time_point deadline = Clock::now() + kLinger;
  while (Clock::now() < deadline && wait(POLLIN, deadline, true) &&
         recv(socket_.get(), received_.data(), received_.size(), MSG_DONTWAIT) > 0) {
  }
}

void Connection::close() {
  const std::lock_guard lock(mutex_);
  socket_.close();
}

bool Connection::fill() {
  // A client may be waiting for "100 Continue".
  if (!flush()) return false;
  do {
    const ssize_t size = recv(socket_.get(), received_.data(), received_.size(), MSG_DONTWAIT);
    if (size > 0) {
      unread_ = {received_.data(), static_cast<size_t>(size)};
      count(unread_.size());
      return true;
    }
    if (size == 0 || !would_block()) fault_ = Fault::kClosed;
  } while (fault_ == Fault::kNone && wait_in_message(POLLIN));
  return false;
}

bool Connection::send(std::string_view bytes) {
  std::array<iovec, 2> parts = {iovec{unsent_.data(), unsent_.size()},
                                iovec{const_cast<char*>(bytes.data()), bytes.size()}};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  bool is_open = true;
  while (is_open && parts[0].iov_len + parts[1].iov_len > 0) {
    const ssize_t sent = sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) {
      is_open = would_block() && wait_in_message(POLLOUT);
      continue;
    }
    auto left = static_cast<size_t>(sent);
    count(left);
    for (iovec& part : parts) {
      const size_t taken = std::min(left, part.iov_len);
      part = {static_cast<char*>(part.iov_base) + taken, part.iov_len - taken};
      left -= taken;
    }
  }
  unsent_.clear();
  if (!is_open) fault_ = Fault::kClosed;
  return is_open;
}

bool Connection::wait(short event, Clock::time_point deadline, bool is_idle) {
  while (true) {
    if (drain_deadline_) deadline = std::min(deadline, is_idle ? Clock::now() : *drain_deadline_);
    const int64_t left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
    pollfd watched[] = {{socket_.get(), event, 0}, {stop_, POLLIN, 0}};
    poll(watched, drain_deadline_ ? 1 : 2, static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX)));
    if (watched[0].revents != 0) return true;
    if (left <= 0) return false;
    if (watched[1].revents != 0) drain_deadline_ = Clock::now() + milliseconds(limits_.drain_ms);
  }
}

bool Connection::wait_in_message(short event) {
  if (wait(event, progress_ + milliseconds(limits_.stall_ms), false)) return true;
  fault_ = Fault::kStalled;
  return false;
}

void Connection::count(size_t bytes) {
  bytes_since_progress_ += bytes;
  if (bytes_since_progress_ >= kProgressBytes) mark_progress();
}

void Connection::mark_progress() {
  bytes_since_progress_ = 0;
  const std::lock_guard lock(mutex_);
  is_working_ = false;
  progress_ = Clock::now();
}

}  // namespace ferrule::serve
