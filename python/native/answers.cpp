#include "answers.h"

#include <algorithm>
#include <limits>

#include "arrays.h"
#include "torch_tensors.h"

namespace ferrule::python {

void Mailbox::post(PyObject* future) {
  const std::lock_guard lock(mutex_);
  futures_.push_back(future);
  changed_.notify_one();
}

nb::object Mailbox::take() {
  const auto next = [&](bool may_wait) -> PyObject* {
    std::unique_lock lock(mutex_);
    if (may_wait) changed_.wait(lock, [&] { return has_ended_ || !futures_.empty(); });
    if (futures_.empty()) return nullptr;
    PyObject* future = futures_.front();
    futures_.pop_front();
    return future;
  };
  // Getting the GIL back from a busy thread takes milliseconds, so it is kept while there is work.
  PyObject* future = next(false);
  if (future == nullptr) future = without_gil([&] { return next(true); });
  return future != nullptr ? nb::steal(future) : nb::none();
}

void Mailbox::end() {
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  changed_.notify_all();
}

Answer::Answer(Mailbox& mailbox, bool wants_torch)
    : shared_(std::make_shared<Shared>()),
      outcome_(shared_->promise.get_future()),
      wants_torch_(wants_torch) {
  shared_->mailbox = &mailbox;
}

Runner::Callback Answer::callback() const {
  return [shared = shared_](Outputs outputs, std::exception_ptr error) {
    if (error) {
      shared->promise.set_exception(std::move(error));
    } else {
      shared->promise.set_value(std::move(outputs));
    }
    if (PyObject* future = shared->waiter.exchange(Py_None)) shared->mailbox->post(future);
  };
}

bool Answer::post_when_ready(nb::handle future) {
  PyObject* nobody = nullptr;
  if (!shared_->waiter.compare_exchange_strong(nobody, future.ptr())) return false;
  // The reference is not used until the GIL is released.
  future.inc_ref();
  return true;
}

bool Answer::wait(double seconds) const {
  using Seconds = std::chrono::duration<double>;
  const auto start = std::chrono::steady_clock::now();
  while (shared_->waiter.load() != Py_None) {
    const Seconds left = Seconds(seconds) - (std::chrono::steady_clock::now() - start);
    const Seconds step = std::clamp<Seconds>(left, Seconds(0), kSignalInterval);
    if (without_gil([&] { return outcome_.wait_for(step); }) == std::future_status::ready) break;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (step >= left) return false;
  }
  return true;
}

nb::dict Answer::take() {
  wait(std::numeric_limits<double>::infinity());
  return to_dict(outcome_.get(), wants_torch_);
}

nb::dict to_dict(Outputs outputs, bool wants_torch) {
  nb::dict arrays;
  for (Output& output : outputs) {
    const nb::object array = adopt(output.dtype, output.shape, std::move(output.data));
    arrays[to_python(output.name)] = wants_torch ? as_torch(array) : array;
  }
  return arrays;
}

}  // namespace ferrule::python
