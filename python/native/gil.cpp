#include "gil.h"

#include <ctime>
#include <thread>
#include <utility>

namespace ferrule::python {
namespace {

thread_local ReleasedGil* innermost = nullptr;

/// A kernel asks after each block, so this must cost next to nothing.
std::chrono::nanoseconds rough_time() {
#ifdef CLOCK_MONOTONIC_COARSE
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
#else
  return std::chrono::steady_clock::now().time_since_epoch();
#endif
}

void take_gil(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // Python before 3.14 unwinds a daemon thread that wakes while the interpreter exits. From a destructor
    // that would abort the process.
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

bool is_main_thread() {
  const nb::object main = nb::module_::import_("threading").attr("main_thread")();
  return nb::cast<unsigned long>(main.attr("ident")) == PyThread_get_thread_ident();
}

}  // namespace

ReleasedGil::ReleasedGil() : state_(PyEval_SaveThread()), outer_(std::exchange(innermost, this)) {}

ReleasedGil::~ReleasedGil() {
  innermost = outer_;
  take_gil(state_);
}

int ReleasedGil::is_interrupted(void* /*unused*/) {
  ReleasedGil* self = innermost;
  if (self == nullptr) return 0;
  if (const auto now = rough_time(); now >= self->next_look_ && !self->raised_) {
    const bool is_due = std::exchange(self->next_look_, now + kSignalInterval).count() != 0;
    if (is_due) self->run_handlers();
  }
  return self->raised_ ? 1 : 0;
}

void ReleasedGil::run_handlers() {
  // A pass of the user's holds the GIL, and runs the handlers itself.
  if (PyGILState_Check() != 0) return;
  take_gil(state_);
  try {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    // No other thread gets signals, and waiting for the GIL would slow it.
    if (!is_main_thread()) next_look_ = std::chrono::nanoseconds::max();
  } catch (...) {
    raised_ = std::current_exception();
  }
  PyEval_SaveThread();
}

}  // namespace ferrule::python
