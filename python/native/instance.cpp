// Instance.run is the hot path of models that take microseconds, so it looks names up by identity and reuses
// its lists from call to call.
#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "ports.h"
#include "tools/wording.h"
#include "torch_tensors.h"

namespace ferrule::python {
namespace {

bool overlap(const ferrule_buffer& a, const ferrule_buffer& b) {
  const auto a_begin = reinterpret_cast<uintptr_t>(a.data);
  const auto b_begin = reinterpret_cast<uintptr_t>(b.data);
  return std::max(a_begin, b_begin) < std::min(a_begin + a.bytes, b_begin + b.bytes);
}

bool is_known(std::span<const int64_t> shape) {
  return std::ranges::none_of(shape, [](int64_t size) { return size < 0; });
}

struct SharedThreads {
  explicit SharedThreads(size_t threads) : pool(make_thread_pool(threads)) {}

  std::shared_ptr<ferrule_thread_pool> pool;
};

Instance start_instance(const Program& program, InstanceOptions options, nb::handle delegates) {
  set_delegate_options(delegates, options);
  return without_gil([&] { return Instance(program, options); });
}

class BoundInstance {
 public:
  BoundInstance(const Program& program, size_t method, size_t threads, const SharedThreads* shared,
                bool keep_denormals, nb::handle delegates)
      : program_(program),
        instance_(start_instance(program,
                                 {.method = method,
                                  .threads = threads,
                                  .pool = shared != nullptr ? shared->pool : nullptr,
                                  .keep_denormals = keep_denormals},
                                 delegates)),
        inputs_(program, method, FERRULE_INPUT),
        outputs_(program, method, FERRULE_OUTPUT),
        states_(program, method, FERRULE_STATE),
        borrowed_(inputs_),
        given_outputs_(outputs_.list.size()),
        given_states_(states_.list.size()),
        results_(outputs_.list.size()),
        buffers_(outputs_.list.size()) {
    for (const Port& output : outputs_.list) {
      require_dtype(output.info.dtype);
      has_fixed_outputs_ &= is_known({output.info.shape, output.info.rank});
    }
  }

  /// Like all that touches the state, this may wait on a worker.
  ~BoundInstance() {
    without_gil([&] { const Instance gone = std::move(instance_); });
  }

  nb::object run(nb::handle inputs, nb::handle out) {
    const Turn turn(*this);
    const std::span<const ferrule_tensor> tensors = borrowed_.borrow(inputs);
    if (!out.is_none()) outputs_.match(out, "out", given_outputs_);
    if (!has_fixed_outputs_) instance_.prepare(tensors);
    for (size_t i = 0; i < results_.size(); ++i) place_output(i);
    if (!out.is_none()) refuse_shared_outputs();
    without_gil([&] { instance_.run(tensors, buffers_); });
    is_reset_ = false;
    nb::object results = checked(PyDict_New());
    const bool wants_torch = holds_torch_tensor(inputs);
    for (size_t i = 0; i < results_.size(); ++i) {
      nb::object result = finish_output(i);
      if (wants_torch && !result.is(given_outputs_[i])) result = as_torch(result);
      if (PyDict_SetItem(results.ptr(), outputs_.list[i].name.ptr(), result.ptr()) < 0)
        throw nb::python_error();
    }
    return results;
  }

  nb::dict read_state() {
    const Turn turn(*this);
    nb::dict state;
    for (size_t i = 0; i < states_.list.size(); ++i)
      state[states_.list[i].name] = to_numpy(without_gil([&] { return instance_.state(i); }));
    return state;
  }

  void write_state(nb::handle values) {
    const Turn turn(*this);
    states_.match(values, "the state", given_states_);
    std::vector<std::pair<size_t, tools::Array>> replaced;
    try {
      for (size_t i = 0; i < states_.list.size(); ++i) {
        const Port& port = states_.list[i];
        if (!given_states_[i].is_valid()) continue;
        BorrowedArray borrowed;
        const ferrule_tensor value = borrowed.borrow(given_states_[i], {"state", port.info.name}, &port.info);
        const nb::gil_scoped_release release;
        // After a delegate's fault the state cannot be read, and there is nothing to put back.
        ferrule_tensor view{};
        const bool is_readable = ferrule_instance_get_state(instance_.get(), i, &view, nullptr) == FERRULE_OK;
        tools::Array old = is_readable ? tools::Array::copy_of(view) : tools::Array();
        instance_.set_state(i, value);
        if (is_readable) replaced.emplace_back(i, std::move(old));
      }
    } catch (...) {
      const nb::gil_scoped_release release;
      for (const auto& [index, old] : replaced) instance_.set_state(index, old.view());
      // Unlike zeros that were set, a state that was reset takes its sizes from the next call.
      if (is_reset_) instance_.reset();
      throw;
    }
    is_reset_ = is_reset_ &&
                std::ranges::none_of(given_states_, [](const nb::object& given) { return given.is_valid(); });
  }

  void reset() {
    const Turn turn(*this);
    without_gil([&] { instance_.reset(); });
    is_reset_ = true;
  }

  nb::bytes save_state() {
    const Turn turn(*this);
    const std::vector<std::byte> saved = without_gil([&] { return instance_.save_state(); });
    return nb::bytes(saved.data(), saved.size());
  }

  void restore_state(const nb::bytes& saved) {
    const Turn turn(*this);
    without_gil([&, bytes = span_of(saved)] { instance_.restore_state(bytes); });
    is_reset_ = false;
  }

  nb::object fallback_reason() const {
    const char* reason = instance_.fallback_reason();
    return reason != nullptr ? nb::object(to_python(reason)) : nb::none();
  }

  bool cancel() { return instance_.cancel(); }
  bool is_real_time() const { return instance_.is_real_time(); }

 private:
  /// The runtime guards each of its calls, but one of ours makes several, and fills this object's lists.
  class Turn {
   public:
    explicit Turn(BoundInstance& owner) : owner_(owner) {
      if (owner.is_busy_.exchange(true, std::memory_order_acquire)) {
        throw Error("another thread is using this instance: give each thread its own", FERRULE_BUSY);
      }
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    ~Turn() {
      for (std::vector<nb::object>* list : {&owner_.given_outputs_, &owner_.given_states_}) {
        for (nb::object& given : *list) given.reset();
      }
      owner_.borrowed_.release();
      for (OutputArray& result : owner_.results_) result.array.reset();
      owner_.is_busy_.store(false, std::memory_order_release);
    }

   private:
    BoundInstance& owner_;
  };

  void place_output(size_t index) {
    const Port& port = outputs_.list[index];
    const std::span shape(has_fixed_outputs_ ? port.info.shape : instance_.output(index).shape,
                          port.info.rank);
    OutputArray& result = results_[index];
    if (given_outputs_[index].is_valid()) {
      const Role role{"the array for output", port.info.name};
      result = OutputArray::reuse(given_outputs_[index], port.info.dtype, role);
      if (is_known(shape) && !std::ranges::equal(shape, result.shape())) {
        throw Error(role.text() + " must have shape " + tools::shape_text(shape) + ", but has " +
                    tools::shape_text(result.shape()));
      }
    } else if (is_known(shape)) {
      result = OutputArray::fresh(port.info.dtype, shape);
    }
    buffers_[index] = is_known(shape) ? result.buffer() : ferrule_buffer{};
  }

  void refuse_shared_outputs() const {
    for (size_t a = 0; a < buffers_.size(); ++a) {
      for (size_t b = 0; b < a; ++b) {
        const nb::object& given = given_outputs_[a];
        if (overlap(buffers_[a], buffers_[b]) || (given.is_valid() && given.is(given_outputs_[b]))) {
          throw Error("the arrays for outputs " + tools::in_quotes(outputs_.list[b].info.name) + " and " +
                      tools::in_quotes(outputs_.list[a].info.name) + " share memory");
        }
      }
    }
  }

  nb::object finish_output(size_t index) {
    const OutputArray& result = results_[index];
    if (buffers_[index].data == nullptr) {
      const ferrule_tensor value = instance_.output(index);
      // The call has succeeded by now, so an array that turns out not to fit is replaced, not refused.
      if (!result.array.is_valid() ||
          !std::ranges::equal(result.shape(), std::span(value.shape, value.rank))) {
        return to_numpy(value);
      }
      result.assign(value);
    }
    const nb::object& given = given_outputs_[index];
    return given.is_valid() ? given : result.array;
  }

  /// Outlasts the instance, since it may hold a Python object, which only a holder of the GIL can drop.
  Program program_;
  Instance instance_;
  Ports inputs_, outputs_, states_;
  BorrowedInputs borrowed_;
  /// The caller's arrays, during a call.
  std::vector<nb::object> given_outputs_, given_states_;
  std::vector<OutputArray> results_;
  std::vector<ferrule_buffer> buffers_;
  bool has_fixed_outputs_ = true;
  bool is_reset_ = true;
  std::atomic<bool> is_busy_ = false;
};

constexpr const char* kRunDoc = R"(Runs the method, and returns its outputs by name, in order.

`inputs` is a dict by name or a list in order. Each output is a new array, unless `out`, a dict or a list too,
has one for it. They are torch tensors if any input is one. A call that raises leaves the state as it was.)";

}  // namespace

void set_delegate_options(nb::handle settings, InstanceOptions& options) {
  options.should_stop = ReleasedGil::is_interrupted;
  if (settings.is_none()) return;
  options.remote = to_text(settings.attr("remote"));
  options.token = to_text(settings.attr("token"));
  options.timeout_ms = nb::cast<uint32_t>(settings.attr("timeout_ms"));
  options.device = to_text(settings.attr("device"));
}

void bind_instance(nb::module_& module) {
  nb::class_<SharedThreads>(module, "ThreadPool").def(nb::init<size_t>());
  nb::class_<BoundInstance>(module, "Instance")
      .def(nb::init<const Program&, size_t, size_t, const SharedThreads*, bool, nb::handle>(),
           nb::arg("program"), nb::arg("method"), nb::arg("threads") = 1, nb::arg("pool") = nb::none(),
           nb::arg("keep_denormals") = false, nb::arg("delegates") = nb::none())
      .def("run", &BoundInstance::run, nb::arg("inputs").none(), nb::arg("out") = nb::none(), kRunDoc)
      .def("cancel", &BoundInstance::cancel,
           "From another thread: makes the call that is running raise Error. Returns whether one was.")
      .def("reset", &BoundInstance::reset, "Sets the state back to where it started.")
      .def("save_state", &BoundInstance::save_state, "All of the state, as bytes for `restore_state`.")
      .def("_restore_state", &BoundInstance::restore_state)
      .def_prop_ro("fallback_reason", &BoundInstance::fallback_reason,
                   "If a backend could not start, and the CPU's form runs in its place: why. Else None.")
      .def_prop_ro(
          "is_real_time", &BoundInstance::is_real_time,
          "Whether the runtime's part of a call allocates nothing, takes no lock and makes no system call.")
      .def("_read_state", &BoundInstance::read_state)
      .def("_write_state", &BoundInstance::write_state, nb::arg("values").none());
}

}  // namespace ferrule::python
