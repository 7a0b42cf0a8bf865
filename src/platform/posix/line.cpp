#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

#include "platform/line.h"
#include "platform/platform.h"
#include "platform/posix/sockets.h"

namespace ferrule::platform {
namespace {

/// A socket's own timeout. An answer that comes within it costs one system call, where a poll would add
/// another.
constexpr uint32_t kBlockingMs = 100;
/// Falling asleep and being woken takes longer than a small call, so a reader first stays awake for this
/// long.
constexpr uint64_t kEagerNs = 100'000;
/// When that is in vain, because the peer is slow or the cores are busy, it is tried ever more rarely.
constexpr uint32_t kMostSleepsOwed = 4096;

#ifdef MSG_NOSIGNAL
constexpr int kSendFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
#else
constexpr int kSendFlags = MSG_DONTWAIT;
#endif

struct Baud {
  uint32_t rate;
  speed_t code;
};

constexpr Baud kBauds[] = {
    {1200, B1200},       {2400, B2400},       {4800, B4800},       {9600, B9600},       {19200, B19200},
    {38400, B38400},     {57600, B57600},     {115200, B115200},   {230400, B230400},
#ifdef B4000000
    {460800, B460800},   {500000, B500000},   {921600, B921600},   {1000000, B1000000}, {1500000, B1500000},
    {2000000, B2000000}, {3000000, B3000000}, {4000000, B4000000},
#endif
};

const Baud* find_baud(uint32_t rate) {
  const Baud* found = std::find_if(kBauds, std::end(kBauds), [&](Baud each) { return each.rate == rate; });
  return found != std::end(kBauds) ? found : nullptr;
}

uint64_t deadline_after(uint32_t ms) { return now_ns() + uint64_t{ms} * 1'000'000; }

/// False once the deadline has passed. After a signal it is true, and the caller tries again.
bool wait_for(int descriptor, short events, uint64_t deadline_ns) {
  const uint64_t now = now_ns();
  if (now >= deadline_ns) return false;
  pollfd watched{descriptor, events, 0};
  poll(&watched, 1, static_cast<int>(std::min<uint64_t>((deadline_ns - now + 999'999) / 1'000'000, INT_MAX)));
  return true;
}

bool would_wait(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

ptrdiff_t send_some(void* context, const void* data, size_t bytes, uint32_t timeout_ms) {
  const Line& line = *static_cast<Line*>(context);
  for (uint64_t deadline = 0;;) {
    const ssize_t sent = line.is_socket() ? send(line.descriptor(), data, bytes, kSendFlags)
                                          : write(line.descriptor(), data, bytes);
    if (!would_wait(sent)) return sent > 0 ? sent : -1;
    if (deadline == 0) deadline = deadline_after(timeout_ms);
    if (!wait_for(line.descriptor(), POLLOUT, deadline)) return 0;
  }
}

/// An option that the socket's family lacks is passed over.
template <class T>
void set_option(int descriptor, int level, int name, const T& value) {
  setsockopt(descriptor, level, name, &value, sizeof(value));
}

/// 0, or the error's number.
int connect_by(int descriptor, const sockaddr* address, socklen_t length, uint64_t deadline) {
  fcntl(descriptor, F_SETFL, O_NONBLOCK);
  while (connect(descriptor, address, length) != 0 && errno != EISCONN) {
    // A Unix socket whose queue is full cannot be polled for room.
    const bool is_full = errno == EAGAIN;
    if (!is_full && errno != EINPROGRESS && errno != EALREADY && errno != EINTR) return errno;
    if (now_ns() >= deadline) return ETIMEDOUT;
    wait_for(is_full ? -1 : descriptor, POLLOUT, is_full ? deadline_after(10) : deadline);
    int error = 0;
    socklen_t size = sizeof(error);
    if (getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &size) == 0 && error != 0) return error;
  }
  return 0;
}

/// Negative on failure, with errno set.
int connect_to(const sockaddr* address, socklen_t length, uint64_t deadline) {
  const int descriptor = make_socket(address->sa_family);
  const int error = descriptor >= 0 ? connect_by(descriptor, address, length, deadline) : errno;
  if (error == 0) return descriptor;
  if (descriptor >= 0) close(descriptor);
  errno = error;
  return -1;
}

bool fail_to_connect(Status& status) {
  const int error = errno;
  status.fail(FERRULE_IO_ERROR, Printable{std::strerror(error)});
  return (error == ENOENT || error == ECONNREFUSED) && status.add("; is `ferrule worker` listening there?");
}

int open_socket(const Address& address, uint32_t timeout_ms, Status& status) {
  int descriptor = -1;
  const uint64_t deadline = deadline_after(timeout_ms);
  if (address.scheme == Address::Scheme::kUnix) {
    const sockaddr_un path = unix_socket(address);
    descriptor = connect_to(reinterpret_cast<const sockaddr*>(&path), sizeof(path), deadline);
    if (descriptor < 0) fail_to_connect(status);
    return descriptor;
  }
  const Hosts hosts = resolve(address, status);
  for (const addrinfo* host = hosts.get(); host != nullptr && descriptor < 0; host = host->ai_next) {
    descriptor = connect_to(host->ai_addr, host->ai_addrlen, deadline);
    if (descriptor < 0 && host->ai_next == nullptr) fail_to_connect(status);
  }
  return descriptor;
}

/// Eight bits, no parity, one stop bit, no flow control, and no byte changed.
bool make_raw(int descriptor, speed_t speed) {
  termios settings{};
  if (tcgetattr(descriptor, &settings) != 0) return false;
  cfmakeraw(&settings);
  settings.c_iflag &= ~static_cast<tcflag_t>(IXOFF | IXANY);
  // Hanging up on closing would restart some boards.
  settings.c_cflag = (settings.c_cflag | CLOCAL | CREAD) & ~static_cast<tcflag_t>(CSTOPB | CRTSCTS | HUPCL);
  return cfsetspeed(&settings, speed) == 0 && tcsetattr(descriptor, TCSANOW, &settings) == 0;
}

int open_serial(const Address& address, Status& status) {
  const int descriptor = open(address.name, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return status.fail(FERRULE_IO_ERROR, Printable{std::strerror(errno)}), -1;
  if (isatty(descriptor) == 0) {
    status.fail(FERRULE_IO_ERROR, "this is not a serial line");
  } else if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    status.fail(FERRULE_BUSY, "the line is in use by another process, or under another name or token");
  } else if (!make_raw(descriptor, find_baud(address.number)->code)) {
    status.fail(FERRULE_IO_ERROR, "cannot set up the line: ", Printable{std::strerror(errno)});
  } else {
    return descriptor;
  }
  close(descriptor);
  return -1;
}

/// Closing a line waits until its output has gone, which to a device that hangs is for half a minute.
void drain_briefly(int descriptor) {
  const uint64_t deadline = deadline_after(100);
  for (int queued = 0; ioctl(descriptor, TIOCOUTQ, &queued) == 0 && queued > 0; poll(nullptr, 0, 2)) {
    if (now_ns() < deadline) continue;
    tcflush(descriptor, TCOFLUSH);
    return;
  }
}

}  // namespace

size_t longest_socket_path() { return sizeof(sockaddr_un::sun_path) - 1; }

bool is_standard_baud(uint32_t rate) { return find_baud(rate) != nullptr; }

sockaddr_un unix_socket(const Address& address) {
  sockaddr_un path{};
  path.sun_family = AF_UNIX;
  std::memcpy(path.sun_path, address.name, std::min(std::strlen(address.name), longest_socket_path()));
  return path;
}

Hosts resolve(const Address& address, Status& status) {
  char port[11] = {};
  std::snprintf(port, sizeof(port), "%u", address.number);
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.name, port, &hints, &found); error != 0)
    status.fail(FERRULE_IO_ERROR, "cannot find the host: ", Printable{gai_strerror(error)});
  return {found, freeaddrinfo};
}

int make_socket(int family) {
#ifdef SOCK_CLOEXEC
  return socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
#else
  const int descriptor = socket(family, SOCK_STREAM, 0);
  if (descriptor >= 0) fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return descriptor;
#endif
}

bool Line::open(const char* text, uint32_t timeout_ms, Status& status) {
  close();
  Address address;
  if (!address.parse(text, status)) return false;
  if (address.scheme == Address::Scheme::kSerial) {
    descriptor_ = open_serial(address, status);
    return descriptor_ >= 0 || status.within("cannot open ", Printable{text});
  }
  const int descriptor = open_socket(address, timeout_ms, status);
  if (descriptor < 0) return status.within("cannot reach the worker at ", Printable{text});
  adopt_socket(descriptor);
  return true;
}

void Line::adopt_socket(int descriptor) {
  close();
  descriptor_ = descriptor;
  is_socket_ = true;
  fcntl(descriptor, F_SETFL, 0);
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
#ifdef SO_NOSIGPIPE
  set_option(descriptor, SOL_SOCKET, SO_NOSIGPIPE, 1);
#endif
  // A peer that vanishes without a word is noticed within two minutes.
  set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
#ifdef TCP_KEEPIDLE
  set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set_option(descriptor, IPPROTO_TCP, TCP_KEEPCNT, 6);
#endif
}

void Line::close() {
  if (descriptor_ < 0) return;
  if (!is_socket_) drain_briefly(descriptor_);
  ::close(descriptor_);
  descriptor_ = -1;
  is_socket_ = has_timer_ = false;
}

ptrdiff_t Line::receive_eagerly(void* data, size_t bytes) {
  if (sleeps_owed_ > 0) return --sleeps_owed_, 0;
  for (uint64_t end_ns = 0;;) {
    const ssize_t got = recv(descriptor_, data, bytes, MSG_DONTWAIT);
    if (!would_wait(got)) {
      if (end_ns != 0 && penalty_ > 0) --penalty_;
      return got > 0 ? got : -1;
    }
    if (end_ns == 0) end_ns = now_ns() + kEagerNs;
    // The peer may need this very core.
    yield();
    if (now_ns() > end_ns) break;
  }
  sleeps_owed_ = penalty_ = std::min(4 * penalty_ + 4, kMostSleepsOwed);
  return 0;
}

ptrdiff_t Line::receive(void* data, size_t bytes, uint32_t timeout_ms) {
  if (is_socket_ && timeout_ms >= kBlockingMs) {
    if (const ptrdiff_t got = receive_eagerly(data, bytes); got != 0) return got;
    // Starting a timer is a noticeable part of a round trip, so a wait without end goes without.
    if (const bool needs_timer = timeout_ms != UINT32_MAX; needs_timer != has_timer_) {
      has_timer_ = needs_timer;
      set_option(descriptor_, SOL_SOCKET, SO_RCVTIMEO,
                 timeval{0, needs_timer ? suseconds_t{kBlockingMs} * 1000 : 0});
    }
    const ssize_t got = recv(descriptor_, data, bytes, 0);
    if (!would_wait(got)) return got > 0 ? got : -1;
    if (errno == EAGAIN) timeout_ms -= kBlockingMs;
  }
  for (const uint64_t deadline = deadline_after(timeout_ms);;) {
    const ssize_t got =
        is_socket_ ? recv(descriptor_, data, bytes, MSG_DONTWAIT) : read(descriptor_, data, bytes);
    if (!would_wait(got)) return got > 0 ? got : -1;
    if (!wait_for(descriptor_, POLLIN, deadline)) return 0;
  }
}

ferrule_transport Line::transport() {
  const auto receive_some = [](void* context, void* data, size_t bytes, uint32_t timeout_ms) {
    return static_cast<Line*>(context)->receive(data, bytes, timeout_ms);
  };
  return {send_some, receive_some, this};
}

}  // namespace ferrule::platform
