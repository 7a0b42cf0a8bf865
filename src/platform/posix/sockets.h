// For the side that connects and the side that listens.
#pragma once

#include <netdb.h>
#include <sys/un.h>

#include <memory>

#include "platform/address.h"

namespace ferrule::platform {

using Hosts = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

sockaddr_un unix_socket(const Address& address);
/// Null on failure.
Hosts resolve(const Address& address, Status& status);

/// A stream socket that is closed on exec. Negative on failure.
int make_socket(int family);

}  // namespace ferrule::platform
