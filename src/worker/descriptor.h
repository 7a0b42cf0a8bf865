#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <utility>

#include "ferrule/error.hpp"

namespace ferrule::worker {

/// Describes errno.
inline Error system_error(const std::string& action) {
  return Error("cannot " + action + ": " + std::strerror(errno), FERRULE_IO_ERROR);
}

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { close(); }

  int get() const { return number_; }
  void close() {
    if (number_ >= 0) ::close(std::exchange(number_, -1));
  }

 private:
  int number_;
};

/// Both ends are closed on exec.
struct Pipe {
  Pipe() {
    int ends[2];
    if (pipe(ends) != 0) throw system_error("make a pipe");
    for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
    read_end = Descriptor(ends[0]);
    write_end = Descriptor(ends[1]);
  }

  Descriptor read_end, write_end;
};

}  // namespace ferrule::worker
