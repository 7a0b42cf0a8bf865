// Where the delegates of a program that the command calls are to run.
#pragma once

#include <optional>

#include "cli/request.h"
#include "worker/local_worker.h"

namespace ferrule::cli {

/// It must outlive the instances that are made with its options.
class Delegates {
 public:
  /// Starts a local worker, and says so, if the method needs a worker and was given none.
  Delegates(const Request& request, const Program& program, size_t method);

  const InstanceOptions& options() const { return options_; }

 private:
  InstanceOptions options_;
  std::optional<worker::LocalWorker> worker_;
};

/// `reason` is an instance's, and null if its backends started.
void warn_of_fallback(const char* reason);

}  // namespace ferrule::cli
