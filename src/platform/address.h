// A worker's address, for the side that connects and the side that listens.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/status.h"

namespace ferrule::platform {

struct Address {
  enum class Scheme { kUnix, kTcp, kSerial };

  /// A failure's message names the address.
  [[nodiscard]] bool parse(std::string_view text, Status& status);

  Scheme scheme = Scheme::kUnix;
  /// The path, the host without its brackets, or the device.
  char name[256] = {};
  /// The port or the baud rate.
  uint32_t number = 0;
};

// What parsing asks of each system's line.cpp.
size_t longest_socket_path();
bool is_standard_baud(uint32_t rate);

}  // namespace ferrule::platform
