// Sockets and serial lines. Each folder beside this file gives what its system has of them.
#pragma once

#include <string_view>

#include "base/status.h"
#include "ferrule/remote.h"

namespace ferrule::platform {

class Line {
 public:
  Line() = default;
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;
  ~Line() { close(); }

  static bool is_serial(std::string_view address) { return address.starts_with("serial:"); }

  /// Takes unix:PATH, tcp:HOST:PORT or serial:DEVICE[:BAUD]. A failure's message names the address.
  [[nodiscard]] bool open(const char* address, uint32_t timeout_ms, Status& status);
  /// Takes over a socket that is connected.
  void adopt_socket(int descriptor);
  void close();

  int descriptor() const { return descriptor_; }
  bool is_socket() const { return is_socket_; }
  /// It follows this object through closing and opening.
  ferrule_transport transport();

 private:
  ptrdiff_t receive(void* data, size_t bytes, uint32_t timeout_ms);
  /// 0 if nothing came at once.
  ptrdiff_t receive_eagerly(void* data, size_t bytes);

  int descriptor_ = -1;
  bool is_socket_ = false;
  /// Whether the socket has a timeout of its own.
  bool has_timer_ = false;
  /// How many reads are still to wait asleep, and how many the last eager one that failed has cost.
  uint32_t sleeps_owed_ = 0;
  uint32_t penalty_ = 0;
};

}  // namespace ferrule::platform
