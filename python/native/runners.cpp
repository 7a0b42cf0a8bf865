// The native half of ferrule.runners.
#include "ferrule/runners.hpp"

#include <pthread.h>

#include <memory>
#include <optional>
#include <vector>

#include "answers.h"
#include "arrays.h"
#include "bindings.h"
#include "ports.h"
#include "tools/runner_kinds.h"
#include "tools/wording.h"
#include "torch_tensors.h"

namespace ferrule::python {
namespace {

PyObject* queue_full_error = nullptr;
PyObject* runner_closed_error = nullptr;
/// A child has none of its parent's threads, and may have locks that they held.
unsigned forks = 0;

/// Gives the two failures that callers act on their own types.
template <class Work>
auto with_runner_errors(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.code() != FERRULE_BUSY && error.code() != FERRULE_CANCELLED) throw;
    PyErr_SetObject(error.code() == FERRULE_BUSY ? queue_full_error : runner_closed_error,
                    to_python(error.what()).ptr());
    throw nb::python_error();
  }
}

struct BoundSequence {
  std::shared_ptr<Sequence> sequence;
  size_t index;
};

/// The inputs of a request to a FusionRunner, which is what finds their method and judges their names.
class FusedInputs {
 public:
  FusedInputs(const Program& program, std::span<const Ports> methods, std::optional<size_t> index,
              nb::handle feeds)
      : program_(program), methods_(methods), index_(index) {
    const nb::object entries = as_dict_or_list(feeds, "inputs");
    const bool is_named = PyDict_Check(entries.ptr());
    const nb::object items = checked(is_named ? PyDict_Items(entries.ptr()) : PySequence_List(entries.ptr()));
    if (is_named && !index_) index_ = index_feed(entries);
    names_.resize(nb::len(items));
    borrowed_.resize(names_.size());
    for (size_t i = 0; i < names_.size(); ++i) {
      const nb::object item = items[i];
      if (is_named) names_[i] = to_text(nb::str(nb::handle(item[0])));
      const nb::object value = is_named ? nb::object(item[1]) : item;
      const ferrule_port* port = !is_named                 ? port_at(i)
                                 : is_python_number(value) ? port_of(names_[i])
                                                           : nullptr;
      const Role role{"input", !is_named && port != nullptr ? port->name : names_[i].c_str()};
      inputs_.push_back({names_[i], borrowed_[i].borrow(value, role, port)});
    }
  }

  std::span<const Input> inputs() const { return inputs_; }

 private:
  static std::optional<size_t> index_feed(nb::handle feeds) {
    nb::object value = nb::borrow(PyDict_GetItemString(feeds.ptr(), "index"));
    if (!value.is_valid()) return std::nullopt;
    if (nb::getattr(value, "size", nb::none()).equal(nb::int_(1))) value = value.attr("item")();
    size_t index = 0;
    return nb::try_cast(value, index) ? std::optional(index) : std::nullopt;
  }

  const ferrule_port* port_at(size_t position) const {
    const size_t method = index_.value_or(0);
    const bool exists = method < methods_.size() && position < methods_[method].list.size();
    return exists ? &methods_[method].list[position].info : nullptr;
  }

  /// It gives a Python number its element type.
  const ferrule_port* port_of(const std::string& name) const {
    for (size_t method = 0; method < methods_.size(); ++method) {
      for (const Port& port : methods_[method].list) {
        const std::string suffix = std::string("/") + port.info.name;
        if ((name == port.info.name && index_.value_or(method) == method) ||
            name == "graph" + std::to_string(method) + suffix ||
            name == program_.method_name(method) + suffix)
          return &port.info;
      }
    }
    static constexpr ferrule_port kIndex{.name = "index", .dtype = FERRULE_INT64};
    return name == kIndex.name ? &kIndex : nullptr;
  }

  const Program& program_;
  std::span<const Ports> methods_;
  std::optional<size_t> index_;
  std::vector<std::string> names_;
  std::vector<BorrowedArray> borrowed_;
  std::vector<Input> inputs_;
};

RunnerOptions runner_options(nb::handle settings) {
  const auto count = [&](const char* name) { return nb::cast<size_t>(settings.attr(name)); };
  RunnerOptions options{.instance = {.method = count("method"),
                                     .threads = count("threads"),
                                     .keep_denormals = nb::cast<bool>(settings.attr("keep_denormals"))},
                        .workers = count("workers"),
                        .max_batch = count("max_batch"),
                        .timeout = std::chrono::microseconds(count("timeout_us")),
                        .max_tokens = count("max_tokens"),
                        .drop_padding = nb::cast<bool>(settings.attr("drop_padding"))};
  if (count("max_queue") != 0) options.max_queue = count("max_queue");
  if (count("max_queue_bytes") != 0) options.max_queue_bytes = count("max_queue_bytes");
  set_delegate_options(settings.attr("delegates"), options.instance);
  return options;
}

class BoundRunner {
 public:
  BoundRunner(const Program& program, const char* kind, nb::handle settings)
      : program_(program), kind_(tools::runner_kind(kind)) {
    const RunnerOptions options = runner_options(settings);
    for (size_t method = 0; method < program.method_count(); ++method) {
      if (kind_ != tools::RunnerKind::kFusion && method != options.instance.method) continue;
      inputs_.emplace_back(program, method, FERRULE_INPUT);
      for (const ferrule_port& output : program.ports(FERRULE_OUTPUT, method)) require_dtype(output.dtype);
    }
    without_gil([&] { threaded_->runner = tools::make_runner(kind_, program, options); });
  }

  ~BoundRunner() {
    if (is_inherited()) {
      [[maybe_unused]] const Threaded* abandoned = threaded_.release();
    } else {
      without_gil([&] { threaded_.reset(); });
    }
  }

  Answer submit(nb::handle feeds, nb::handle index, const BoundSequence* sequence) {
    Answer answer(threaded_->mailbox, holds_torch_tensor(feeds));
    with_request(feeds, index, sequence, [&](std::span<const Input> inputs, const RequestOptions& options) {
      runner().submit(inputs, options, answer.callback());
    });
    return answer;
  }

  /// A signal ends its call, but not its wait for an instance.
  nb::dict run(nb::handle feeds, nb::handle index, const BoundSequence* sequence) {
    Outputs outputs;
    with_runner_errors([&] {
      with_request(feeds, index, sequence, [&](std::span<const Input> inputs, const RequestOptions& options) {
        outputs = runner().run(inputs, options);
      });
    });
    return to_dict(std::move(outputs), holds_torch_tensor(feeds));
  }

  BoundSequence new_sequence(size_t index) {
    return with_runner_errors([&] {
      return BoundSequence{without_gil([&] { return runner().new_sequence(index); }), index};
    });
  }

  /// A signal's exception cancels the requests that wait.
  void close(bool cancel) {
    if (is_inherited()) return;
    std::future<void> closed =
        std::async(std::launch::async | std::launch::deferred, [&] { runner().close(cancel); });
    while (without_gil([&] { return closed.wait_for(kSignalInterval); }) == std::future_status::timeout) {
      if (PyErr_CheckSignals() == 0) continue;
      without_gil([&] {
        runner().close(true);
        closed.wait();
      });
      throw nb::python_error();
    }
    without_gil([&] { closed.get(); });
  }

  nb::object take_future() { return threaded_->mailbox.take(); }

  void end_mail() {
    if (!is_inherited()) threaded_->mailbox.end();
  }

  nb::dict stats() {
    nb::dict counts;
    for (const auto& [name, count] : tools::named_counts(runner().stats())) counts[name] = count;
    return counts;
  }

 private:
  struct Threaded {
    Mailbox mailbox;
    std::unique_ptr<Runner> runner;
  };

  bool is_inherited() const { return forks != forks_at_start_; }

  Runner& runner() {
    if (is_inherited()) {
      throw Error(
          "this runner was made before the process forked, and its threads stayed in the parent: "
          "make a new one");
    }
    return *threaded_->runner;
  }

  /// Calls `send` without the GIL.
  template <class Send>
  void with_request(nb::handle feeds, nb::handle index, const BoundSequence* sequence, const Send& send) {
    RequestOptions options;
    if (!index.is_none()) options.index = nb::cast<size_t>(index);
    if (sequence != nullptr) options.sequence = sequence->sequence;
    if (kind_ == tools::RunnerKind::kFusion) {
      const FusedInputs fused(program_, inputs_, sequence != nullptr ? sequence->index : options.index,
                              feeds);
      return without_gil([&] { send(fused.inputs(), options); });
    }
    BorrowedInputs borrowed(inputs_.front());
    std::vector<Input> inputs;
    inputs.reserve(inputs_.front().list.size());
    for (const ferrule_tensor& tensor : borrowed.borrow(feeds)) inputs.push_back({{}, tensor});
    without_gil([&] { send(inputs, options); });
  }

  /// Outlasts the workers, since it may hold a Python object, which only a holder of the GIL can drop.
  Program program_;
  tools::RunnerKind kind_;
  /// Of each method that it runs.
  std::vector<Ports> inputs_;
  unsigned forks_at_start_ = forks;
  std::unique_ptr<Threaded> threaded_ = std::make_unique<Threaded>();
};

PyObject* define_error(nb::module_& module, const std::string& name, const char* doc) {
  const nb::object base = module.attr("Error");
  nb::object type =
      checked(PyErr_NewExceptionWithDoc(("ferrule.runners." + name).c_str(), doc, base.ptr(), nullptr));
  module.attr(name.c_str()) = type;
  return type.release().ptr();
}

}  // namespace

void bind_runners(nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { ++forks; });
  queue_full_error =
      define_error(module, "QueueFullError", "The request was turned away: try it again later.");
  runner_closed_error =
      define_error(module, "RunnerClosedError", "The request did not run, since its runner was closed.");

  const nb::class_<BoundSequence> sequence(module, "RunnerSequence",
                                           "The state of one stream of requests to a runner.");
  nb::class_<Answer>(module, "Answer")
      .def("post_when_ready", &Answer::post_when_ready)
      .def("wait", &Answer::wait)
      .def("take", [](Answer& answer) { return with_runner_errors([&] { return answer.take(); }); });
  nb::class_<BoundRunner>(module, "Runner")
      .def(nb::init<const Program&, const char*, nb::handle>())
      .def("submit", &BoundRunner::submit, nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("run", &BoundRunner::run, nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("new_sequence", &BoundRunner::new_sequence)
      .def("close", &BoundRunner::close)
      .def("take_future", &BoundRunner::take_future)
      .def("end_mail", &BoundRunner::end_mail)
      .def("stats", &BoundRunner::stats);
  module.def("suited_runner", [](const Program& program, size_t method) {
    return tools::runner_name(tools::suited_runner(program, method));
  });
}

}  // namespace ferrule::python
