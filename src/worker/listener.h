#pragma once

#include <sys/types.h>

#include <string>

#include "platform/posix/sockets.h"
#include "worker/descriptor.h"

namespace ferrule::worker {

/// A listening socket that does not block. A Unix one is private to its user, and is removed at the end.
class Listener {
 public:
  Listener(const platform::Address& address, const std::string& as_typed, bool has_token);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int descriptor() const { return socket_.get(); }
  /// With the port that the system chose.
  const std::string& address() const { return address_; }

 private:
  void listen_on_path(const platform::Address& address);
  void listen_on_port(const platform::Address& address, bool has_token);
  Error failure(const std::string& why) const;

  Descriptor socket_;
  std::string address_;
  /// The file that was made, which another worker may have replaced by the end.
  std::string path_;
  ino_t inode_ = 0;
};

}  // namespace ferrule::worker
