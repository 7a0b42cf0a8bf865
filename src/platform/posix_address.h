// A worker's address, for the side that connects and the side that listens.
#pragma once

#include <netdb.h>
#include <sys/un.h>

#include <memory>
#include <string_view>

#include "base/status.h"

namespace ferrule::platform {

struct Address {
  enum class Scheme { kUnix, kTcp, kSerial };
  using Hosts = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

  /// A failure's message names the address.
  [[nodiscard]] bool parse(std::string_view text, Status& status);

  sockaddr_un unix_socket() const;
  /// Null on failure.
  Hosts resolve(Status& status) const;

  Scheme scheme = Scheme::kUnix;
  /// The path, the host without its brackets, or the device.
  char name[256] = {};
  /// The port or the baud rate.
  uint32_t number = 0;
};

/// A stream socket that is closed on exec. Negative on failure.
int make_socket(int family);

}  // namespace ferrule::platform
