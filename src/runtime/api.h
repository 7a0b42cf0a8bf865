// What the functions of runtime.h share.
#pragma once

#include <algorithm>
#include <cstring>

#include "base/memory.h"

namespace ferrule {

/// Runs `body(status)` unless one of the caller's `pointers` is null, and reports how it went.
template <class Body, class... Pointers>
[[gnu::always_inline]] inline ferrule_code guarded(ferrule_status* out, Body body, Pointers*... pointers) {
  Status status;
  if ((!pointers || ...)) {
    status.fail(FERRULE_INVALID_ARGUMENT, "an argument is NULL");
  } else {
    static_cast<void>(body(status));
  }
  return status.report(out);
}

/// The caller's struct may be an older, shorter one.
template <class Options>
bool read_options(const Options* given, Options& options, Status& status) {
  options = {};
  if (given == nullptr) return true;
  if (given->struct_size < sizeof(size_t))
    return status.fail(FERRULE_INVALID_ARGUMENT, "set the options' struct_size to their size");
  std::memcpy(&options, given, std::min(given->struct_size, sizeof(Options)));
  return true;
}

inline bool is_usable(const Allocator& allocator, Status& status) {
  return (allocator.allocate != nullptr && allocator.release != nullptr) ||
         status.fail(FERRULE_INVALID_ARGUMENT, "give an allocator that has both of its functions");
}

/// Makes a T, and hands it to the caller if `init(T&)` succeeds.
template <class T, class Init>
bool hand_out(T** out, const Allocator& allocator, Status& status, Init init) {
  *out = nullptr;
  if (!is_usable(allocator, status)) return false;
  Owned<T> object(create<T>(allocator, status));
  if (object == nullptr || !init(*object)) return false;
  *out = object.release();
  return true;
}

}  // namespace ferrule
