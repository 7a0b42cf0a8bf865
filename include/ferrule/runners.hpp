// Runners serve many callers from one program. Each may be called from any thread, and gives each request the
// answer that it would get alone. They need the runtime, and not the compiler.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/runtime.hpp"

namespace ferrule {

/// Inputs with no names are taken in the method's order. The tensor may be strided.
struct Input {
  std::string_view name;
  ferrule_tensor tensor;
};

/// A row-major array that owns its elements.
struct Output {
  ferrule_tensor view() const { return {data.get(), dtype, shape.size(), shape.data(), nullptr}; }

  std::string name;
  ferrule_dtype dtype = FERRULE_FLOAT32;
  std::vector<int64_t> shape;
  std::unique_ptr<std::byte[]> data;
};

/// In the method's order.
using Outputs = std::vector<Output>;

/// The state of one stream of requests to a method that has state. It holds nothing else.
class Sequence;

struct RequestOptions {
  /// For a FusionRunner: which model. Without it the inputs' names say.
  std::optional<size_t> index = std::nullopt;
  /// Requests of one sequence run in the order in which they were made, each from the state that the one
  /// before left. One that fails leaves it as it was. Without a sequence a request starts from a reset state.
  std::shared_ptr<Sequence> sequence = nullptr;
};

struct RunnerOptions {
  /// For each instance: the method, its threads and its delegates' settings. It must lend no arena or state.
  InstanceOptions instance = {};
  /// How many instances there are, and so how many calls run at once.
  size_t workers = 1;
  /// Of requests that wait, and of their inputs. Past either, a request fails at once with FERRULE_BUSY. An
  /// empty queue takes a request of any size.
  size_t max_queue = 4096;
  size_t max_queue_bytes = size_t{256} << 20;
  /// The most rows or sequences in one call. 0 leaves it to the runner and to the program's bounds.
  size_t max_batch = 0;
  /// How long a batch that is not full may wait for more, from its first request. With 0 it never waits while
  /// a worker is idle.
  std::chrono::microseconds timeout{0};

  /// For a PackRunner: the most positions in one call, unless one sequence has more. 0 leaves it to the
  /// runner.
  size_t max_tokens = 0;
  /// For a PackRunner: leaves out a caller's own padding where the compiler has shown that to be safe. A
  /// sequence's output is then zero at those positions.
  bool drop_padding = true;
};

/// Counts since the runner was made.
struct RunnerStats {
  uint64_t succeeded = 0;
  uint64_t failed = 0;
  /// Not among the failed: turned away because the queue was full.
  uint64_t rejected = 0;
  /// Calls of an instance, and how many of them were packed.
  uint64_t batches = 0;
  uint64_t packed_batches = 0;
  /// The requests' rows in those calls, and how many there was room for.
  uint64_t rows = 0;
  uint64_t row_capacity = 0;
  /// For sequences: the positions that were computed, and how many of them were padding. Only runners with a
  /// queue count them.
  uint64_t tokens = 0;
  uint64_t padding_tokens = 0;
  /// Requests that wait now.
  uint64_t queued = 0;
};

class FERRULE_CXX_API Runner {
 public:
  /// Gets the outputs, or else an error. It is called once, on any thread, perhaps before submit() returns.
  /// It should be quick, must not throw, and must not call run() or close() on this runner or destroy it.
  using Callback = std::function<void(Outputs outputs, std::exception_ptr error)>;

  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  /// Closes it.
  virtual ~Runner();

  /// Waits for the answer, and throws ferrule::Error.
  Outputs run(std::span<const Input> inputs, const RequestOptions& options = {});

  /// The inputs are not needed once it returns. Every failure, a full queue too, comes through the future or
  /// the callback.
  std::future<Outputs> submit(std::span<const Input> inputs, const RequestOptions& options = {});
  void submit(std::span<const Input> inputs, const RequestOptions& options, Callback done);

  /// With the state as after a reset. For a FusionRunner, `index` picks the model.
  std::shared_ptr<Sequence> new_sequence(size_t index = 0);

  /// Refuses later requests with FERRULE_CANCELLED, and returns when every earlier one is settled. Those that
  /// wait are run, or with `cancel` fail with that code. It may be called again, from any thread.
  void close(bool cancel = false);

  RunnerStats stats() const;
  const Program& program() const;

  /// What each kind of runner is made of.
  class Engine;

 protected:
  explicit Runner(std::unique_ptr<Engine> engine);

 private:
  std::unique_ptr<Engine> engine_;
};

/// The direct path: a request runs on the calling thread, also in submit(), as soon as an instance is free.
class FERRULE_CXX_API LightRunner final : public Runner {
 public:
  explicit LightRunner(const Program& program, const RunnerOptions& options = {});
};

/// A queue before a pool of instances. Where the method is batched (see ferrule_batching), requests are
/// merged and split along the batch axis, so they may have any number of rows, even if the method's is fixed.
class FERRULE_CXX_API ModelRunner final : public Runner {
 public:
  explicit ModelRunner(const Program& program, const RunnerOptions& options = {});
};

/// For a method with many small inputs: a request's are written side by side into one buffer, which reaches a
/// delegate in one transfer.
class FERRULE_CXX_API HostConcatRunner final : public Runner {
 public:
  explicit HostConcatRunner(const Program& program, const RunnerOptions& options = {});
};

/// Runs any of a program's methods, in one arena for each worker. A request picks one by its `index`, by an
/// integer input named "index", or by naming its inputs as graph1/X or METHOD/X. Outputs then get the same
/// prefix.
class FERRULE_CXX_API FusionRunner final : public Runner {
 public:
  explicit FusionRunner(const Program& program, const RunnerOptions& options = {});
};

/// Runs sequences of different lengths together with no padding. What cannot be packed is run as by a
/// ModelRunner. If the method has a mask and a fixed length, a shorter request is filled up with zeros, and
/// its outputs are cut to its own length.
class FERRULE_CXX_API PackRunner final : public Runner {
 public:
  explicit PackRunner(const Program& program, const RunnerOptions& options = {});
};

}  // namespace ferrule
