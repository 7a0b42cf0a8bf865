// Only TCP. A caller gives any other line as a ferrule_transport.
#include "platform/line.h"

#include "platform/windows/windows_api.h"
// After windows.h.
#include <winsock2.h>
#include <ws2tcpip.h>

#include <algorithm>
#include <climits>
#include <cstdio>

#include "platform/address.h"
#include "platform/platform.h"

namespace ferrule::platform {
namespace {

/// Only the low 32 bits of a handle are significant.
SOCKET socket_of(int descriptor) { return static_cast<SOCKET>(static_cast<intptr_t>(descriptor)); }

int clamped(size_t bytes) { return static_cast<int>(std::min<size_t>(bytes, INT_MAX)); }

/// False if the time ran out. Unlike WSAPoll, select reports a connection that failed on every version.
bool wait_for(SOCKET socket, bool to_write, uint32_t timeout_ms) {
  fd_set ready{1, {socket}};
  fd_set failed{1, {socket}};
  timeval timeout{static_cast<long>(timeout_ms / 1000), static_cast<long>(timeout_ms % 1000 * 1000)};
  return select(0, to_write ? nullptr : &ready, to_write ? &ready : nullptr, &failed, &timeout) != 0;
}

/// Calls `move`, which sends or receives, and once more after a wait if it has to.
template <class Move>
ptrdiff_t move_some(SOCKET socket, bool to_write, uint32_t timeout_ms, Move move) {
  while (true) {
    const int moved = move();
    if (moved != SOCKET_ERROR || WSAGetLastError() != WSAEWOULDBLOCK) return moved > 0 ? moved : -1;
    if (!wait_for(socket, to_write, timeout_ms)) return 0;
  }
}

/// 0, or the error's number.
int connect_within(SOCKET socket, const addrinfo& host, uint32_t timeout_ms) {
  u_long never_blocks = 1;
  ioctlsocket(socket, static_cast<long>(FIONBIO), &never_blocks);
  if (connect(socket, host.ai_addr, static_cast<int>(host.ai_addrlen)) == 0) return 0;
  if (WSAGetLastError() != WSAEWOULDBLOCK) return WSAGetLastError();
  if (!wait_for(socket, true, timeout_ms)) return WSAETIMEDOUT;
  int error = 0;
  int size = sizeof(error);
  getsockopt(socket, SOL_SOCKET, SO_ERROR, reinterpret_cast<char*>(&error), &size);
  return error;
}

/// 0, or the error's number.
int open_socket(const Address& address, uint32_t timeout_ms, SOCKET& socket) {
  char port[11] = {};
  std::snprintf(port, sizeof(port), "%u", address.number);
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* hosts = nullptr;
  int error = getaddrinfo(address.name, port, &hints, &hosts);
  if (error != 0) return error;
  for (const addrinfo* host = hosts; host != nullptr; host = host->ai_next) {
    socket = WSASocketW(host->ai_family, SOCK_STREAM, 0, nullptr, 0, WSA_FLAG_NO_HANDLE_INHERIT);
    error = socket != INVALID_SOCKET ? connect_within(socket, *host, timeout_ms) : WSAGetLastError();
    if (error == 0) break;
    if (socket != INVALID_SOCKET) closesocket(socket);
  }
  freeaddrinfo(hosts);
  return error;
}

}  // namespace

size_t longest_socket_path() { return sizeof(Address::name) - 1; }

bool is_standard_baud(uint32_t /*rate*/) { return true; }

bool Line::open(const char* text, uint32_t timeout_ms, Status& status) {
  close();
  Address address;
  if (!address.parse(text, status)) return false;
  if (address.scheme != Address::Scheme::kTcp) {
    return status.fail(FERRULE_UNSUPPORTED, "on Windows a worker's address is tcp:HOST:PORT, not ",
                       Quoted{text}, ": give any other line as a transport");
  }
  // Each open line holds the sockets library, which counts its users.
  WSADATA library;
  SOCKET socket = INVALID_SOCKET;
  int error = WSAStartup(MAKEWORD(2, 2), &library);
  if (error == 0) {
    error = open_socket(address, timeout_ms, socket);
    if (error != 0) WSACleanup();
  }
  if (error != 0) {
    status.fail(FERRULE_IO_ERROR, "cannot reach the worker at ", Printable{text}, ": ");
    return add_system_error(status, static_cast<DWORD>(error));
  }
  const BOOL on = TRUE;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, reinterpret_cast<const char*>(&on), sizeof(on));
  setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, reinterpret_cast<const char*>(&on), sizeof(on));
  descriptor_ = static_cast<int>(socket);
  is_socket_ = true;
  return true;
}

void Line::close() {
  if (!is_socket_) return;
  closesocket(socket_of(descriptor_));
  WSACleanup();
  descriptor_ = -1;
  is_socket_ = false;
}

ferrule_transport Line::transport() {
  const auto send_some = [](void* context, const void* data, size_t bytes, uint32_t timeout_ms) {
    const SOCKET socket = socket_of(static_cast<Line*>(context)->descriptor());
    return move_some(socket, true, timeout_ms,
                     [&] { return send(socket, static_cast<const char*>(data), clamped(bytes), 0); });
  };
  const auto receive_some = [](void* context, void* data, size_t bytes, uint32_t timeout_ms) {
    const SOCKET socket = socket_of(static_cast<Line*>(context)->descriptor());
    return move_some(socket, false, timeout_ms,
                     [&] { return recv(socket, static_cast<char*>(data), clamped(bytes), 0); });
  };
  return {send_some, receive_some, this};
}

}  // namespace ferrule::platform
