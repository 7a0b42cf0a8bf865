// Long work gives up the GIL, and still hears Ctrl-C.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>
#include <type_traits>

namespace nb = nanobind;

namespace ferrule::python {

/// How long work or a wait goes without looking for a signal.
inline constexpr std::chrono::milliseconds kSignalInterval{50};

class ReleasedGil {
 public:
  ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

  /// For should_stop. Now and then it runs Python's signal handlers, and it is true once one has raised. On a
  /// thread that has not released the GIL it is false.
  static int is_interrupted(void* unused = nullptr);

  /// Throws what that handler raised, if one did.
  void pass_on_interruption() const {
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  void run_handlers();

  PyThreadState* state_;
  ReleasedGil* outer_;
  /// Zero until the first look at the clock.
  std::chrono::nanoseconds next_look_{0};
  std::exception_ptr raised_;
};

/// `work` must touch no Python object. If it has asked is_interrupted(), a handler's exception takes the
/// place of its result or its error.
template <class Work>
auto without_gil(const Work& work) {
  ReleasedGil release;
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      release.pass_on_interruption();
    } else {
      auto result = work();
      release.pass_on_interruption();
      return result;
    }
  } catch (const std::exception&) {
    release.pass_on_interruption();
    throw;
  }
}

}  // namespace ferrule::python
