// How a runner's results reach Python. A worker only fills an Answer and posts a pointer: it never takes the
// GIL, and never runs Python code.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <memory>
#include <mutex>

#include "bindings.h"
#include "ferrule/runners.hpp"

namespace ferrule::python {

/// The Python futures whose answers are ready, for the thread that settles them.
class Mailbox {
 public:
  /// Takes over a reference. It needs no GIL.
  void post(PyObject* future);
  /// Waits for a future. Once the mailbox has ended, it gives None in place of waiting.
  nb::object take();
  void end();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<PyObject*> futures_;
  bool has_ended_ = false;
};

/// The outcome of one request.
class Answer {
 public:
  /// The mailbox must outlast the call of the callback.
  Answer(Mailbox& mailbox, bool wants_torch);

  Runner::Callback callback() const;

  /// Has `future` posted when the outcome arrives. False if it has arrived already, and nothing is posted.
  bool post_when_ready(nb::handle future);
  /// Whether the outcome arrived in time. A signal's exception ends the wait.
  bool wait(double seconds) const;
  /// Waits, and returns the outputs or throws. It can be called once.
  nb::dict take();

 private:
  struct Shared {
    std::promise<Outputs> promise;
    /// Null, a future to post, or None once the outcome has arrived.
    std::atomic<PyObject*> waiter = nullptr;
    Mailbox* mailbox = nullptr;
  };

  std::shared_ptr<Shared> shared_;
  std::future<Outputs> outcome_;
  bool wants_torch_;
};

/// The arrays take over the outputs' memory.
nb::dict to_dict(Outputs outputs, bool wants_torch);

}  // namespace ferrule::python
