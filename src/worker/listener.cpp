#include "worker/listener.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "tools/wording.h"

namespace ferrule::worker {
namespace {

bool is_loopback(const sockaddr& address) {
  if (address.sa_family == AF_INET)
    return ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  return address.sa_family == AF_INET6 &&
         IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6&>(address).sin6_addr);
}

std::string bound_address(int descriptor) {
  sockaddr_storage bound{};
  socklen_t length = sizeof(bound);
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&bound), &length) != 0 ||
      getnameinfo(reinterpret_cast<sockaddr*>(&bound), length, host, sizeof(host), port, sizeof(port),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    throw system_error("find the socket's address");
  return "tcp:" + (bound.ss_family == AF_INET6 ? '[' + std::string(host) + ']' : host) + ':' + port;
}

bool is_abandoned(const sockaddr_un& path) {
  const Descriptor probe(platform::make_socket(AF_UNIX));
  fcntl(probe.get(), F_SETFL, O_NONBLOCK);
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&path), sizeof(path)) != 0 &&
         errno == ECONNREFUSED;
}

}  // namespace

Listener::Listener(const platform::Address& address, const std::string& as_typed, bool has_token)
    : address_(as_typed) {
  if (address.scheme == platform::Address::Scheme::kUnix) {
    listen_on_path(address);
  } else {
    listen_on_port(address, has_token);
  }
  fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
}

Listener::~Listener() {
  struct stat file {};
  if (!path_.empty() && lstat(path_.c_str(), &file) == 0 && file.st_ino == inode_) unlink(path_.c_str());
}

Error Listener::failure(const std::string& why) const {
  return Error("cannot listen on " + tools::printable(address_) + ": " + why, FERRULE_IO_ERROR);
}

void Listener::listen_on_path(const platform::Address& address) {
  const sockaddr_un path = platform::unix_socket(address);
  struct stat file {};
  if (lstat(address.name, &file) == 0) {
    if (!S_ISSOCK(file.st_mode)) throw failure("a file that is not a socket has that name");
    if (!is_abandoned(path)) throw failure("that socket is in use");
    unlink(address.name);
  }
  socket_ = Descriptor(platform::make_socket(AF_UNIX));
  // Changing the mode after binding would leave a moment in which anybody could connect.
  const mode_t mask = umask(0177);
  const bool is_bound = bind(socket_.get(), reinterpret_cast<const sockaddr*>(&path), sizeof(path)) == 0;
  umask(mask);
  if (!is_bound || listen(socket_.get(), SOMAXCONN) != 0 || lstat(address.name, &file) != 0)
    throw failure(std::strerror(errno));
  path_ = address.name;
  inode_ = file.st_ino;
}

void Listener::listen_on_port(const platform::Address& address, bool has_token) {
  Status status;
  const platform::Hosts hosts = platform::resolve(address, status);
  if (hosts == nullptr) throw failure(std::string(status.message()));
  for (const addrinfo* host = hosts.get(); host != nullptr; host = host->ai_next) {
    if (has_token || is_loopback(*host->ai_addr)) continue;
    throw failure(
        "beyond loopback a worker needs a token: give --token-file, --token or FERRULE_TOKEN\n"
        "  the link is not encrypted: on a network that you do not trust, use an SSH tunnel");
  }
  for (const addrinfo* host = hosts.get(); host != nullptr; host = host->ai_next) {
    socket_ = Descriptor(platform::make_socket(host->ai_family));
    const int yes = 1;
    if (socket_.get() >= 0 && setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) == 0 &&
        bind(socket_.get(), host->ai_addr, host->ai_addrlen) == 0 && listen(socket_.get(), SOMAXCONN) == 0) {
      address_ = bound_address(socket_.get());
      return;
    }
    // Clients would reach whoever has the port on the host's first address.
    if (errno == EADDRINUSE || host->ai_next == nullptr) throw failure(std::strerror(errno));
  }
}

}  // namespace ferrule::worker
