// Brings pages into memory ahead of the call that needs them, and keeps them there.
#pragma once

#include <cstddef>
#include <span>

#include "base/memory.h"

namespace ferrule {

void touch_for_reading(std::span<const std::byte> bytes);
/// The contents stay as they are.
void touch_for_writing(const Bytes& bytes);

/// The runtime's own code and tables. They are touched once in a process, and never unlocked.
void touch_code();
[[nodiscard]] bool lock_code();

/// Serves whole, locked pages from `inner`, which must outlive the result. Locks do not nest, so no two
/// allocations may share a page.
Allocator locking_allocator(const Allocator& inner);

/// What to add to a message when memory could not be had with FERRULE_LOCK_PAGES.
inline constexpr const char* kLockingHint = "; is the limit on locked memory (ulimit -l) high enough?";

}  // namespace ferrule
