#pragma once

#include <atomic>
#include <cstdint>

#include "base/memory.h"

namespace ferrule {

/// Counts the memory of a program and of all that is made from it, and refuses what would pass a limit.
class Meter {
 public:
  Meter(const Allocator& source, uint64_t limit) : plain_{this, source}, locked_{this, {}}, limit_(limit) {}

  /// It ends once this has been called and all its memory is back: instances of several programs can share a
  /// record that the first one made.
  void release() { take_back(kHeld); }

  /// Where the meter itself came from.
  const Allocator& allocator() const { return plain_.source; }
  /// Counts what it takes from there.
  Allocator counted() { return counting(plain_); }
  /// The same for the one other source that a program can have.
  Allocator counted(const Allocator& locking);

  /// Null unless `allocator` is one of those.
  static Meter* of(const Allocator& allocator);
  /// After `allocator` has refused `bytes`: if that was a meter's doing, says so. Always false.
  static bool explain(const Allocator& allocator, uint64_t bytes, Status& status);

 private:
  struct Account {
    Meter* meter;
    Allocator source;
  };

  /// Stands in `used_` for the owner.
  static constexpr uint64_t kHeld = 1;

  static Allocator counting(Account& account);
  static void* allocate(void* account, size_t bytes, size_t alignment);
  void take_back(uint64_t bytes);

  Account plain_, locked_;
  uint64_t limit_;
  std::atomic<uint64_t> used_{kHeld};
};

}  // namespace ferrule
