// Counts what a real-time thread must not do.
#pragma once

#include <cstddef>
#include <functional>
#include <ostream>

namespace ferrule::test {

/// QEMU has no seccomp, and takes page faults of its own. There the watch sees only allocations and locks.
inline constexpr bool kIsEmulated = FERRULE_EMULATED;

struct Hazards {
  size_t allocations = 0;
  size_t locks = 0;
  size_t system_calls = 0;

  friend bool operator==(const Hazards&, const Hazards&) = default;
  friend std::ostream& operator<<(std::ostream& out, const Hazards& hazards) {
    return out << hazards.allocations << " allocations or releases, " << hazards.locks << " locks, "
               << hazards.system_calls << " system calls";
  }
};

/// Runs `body` on a thread of its own, where each system call is counted and fails. So it should not print,
/// and had best leave its results for the caller to check.
Hazards count_hazards(const std::function<void()>& body, long* page_faults = nullptr);

/// By every thread so far.
size_t heap_allocations();

}  // namespace ferrule::test
