// Workers on this machine, for a program that needs one and was given no address.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "ferrule/runtime.hpp"
#include "worker/descriptor.h"

namespace ferrule::worker {

/// How many workers in a row the method needs: 0 without `remote`, 2 for remote:remote:xnnpack.
size_t remote_depth(const Program& program, size_t method);

/// A chain of `ferrule worker` processes on private Unix sockets, each with the next as its --remote. They
/// end with this object, or with this process however it ends. Instances that use them should go first.
class LocalWorker {
 public:
  struct Options {
    size_t depth = 1;
    size_t threads = 1;
    std::string device;
    /// The program `ferrule`.
    std::string command = "/proc/self/exe";
  };

  /// Returns once all of them listen.
  explicit LocalWorker(const Options& options);

  /// Of the first, for InstanceOptions::remote.
  const std::string& address() const { return address_; }

 private:
  /// It ends when its standard input does.
  struct Process {
    Process() = default;
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process();
    void start(std::vector<std::string> arguments);

    pid_t id = 0;
    Descriptor input;
  };

  std::vector<Process> processes_;
  std::string address_;
};

}  // namespace ferrule::worker
