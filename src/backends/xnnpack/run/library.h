// What XNNPACK keeps for the whole process: its start, its allocator and its threads.
#pragma once

#include <xnnpack.h>

#include <memory>

#include "base/memory.h"
#include "ferrule/runtime.h"

namespace ferrule::xnnpack {

[[nodiscard]] bool start_library(Status& status);

/// Whether a call of the library succeeded. `what` continues "XNNPACK could not".
[[nodiscard]] bool succeeded(xnn_status result, const char* what, Status& status);

/// While it lives, what the library allocates on this thread comes from `allocator`.
class AllocatorScope {
 public:
  explicit AllocatorScope(const Allocator& allocator);
  AllocatorScope(const AllocatorScope&) = delete;
  AllocatorScope& operator=(const AllocatorScope&) = delete;
  ~AllocatorScope();

  /// Fails if the allocator has refused a block that the heap then lent. The caller must free what it made.
  [[nodiscard]] bool has_sufficed(Status& status) const;
};

/// XNNPACK runs only on threads of its own. Subgraphs that share a pool of ours share these too.
class Threads {
 public:
  Threads() = default;
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();

  [[nodiscard]] bool start(const ferrule_instance_options& options, Status& status);
  /// Null for one thread.
  pthreadpool_t get() const { return pool_; }

 private:
  pthreadpool_t pool_ = nullptr;
  const ferrule_thread_pool* beside_ = nullptr;
  /// All that have a pool are in one list.
  Threads* next_ = nullptr;
};

}  // namespace ferrule::xnnpack
