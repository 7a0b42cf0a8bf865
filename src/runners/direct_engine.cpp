// Runners with no queue: a request runs on the thread that made it.
#include <condition_variable>

#include "runners/engine.h"
#include "runners/errors.h"
#include "runners/sequence.h"

namespace ferrule::runners {
namespace {

class DirectEngine final : public Runner::Engine {
 public:
  using Engine::Engine;

  Outputs run(std::span<const Input> inputs, const RequestOptions& options) override {
    Outputs outputs;
    if (const std::exception_ptr error = answer(inputs, options, outputs, nullptr))
      std::rethrow_exception(error);
    return outputs;
  }

  void submit(std::span<const Input> inputs, const RequestOptions& options, Runner::Callback done) override {
    Outputs outputs;
    answer(inputs, options, outputs, &done);
  }

  void close(bool cancel) override {
    std::unique_lock lock(mutex_);
    is_closed_ = true;
    is_cancelling_ = is_cancelling_ || cancel;
    worker_is_free_.notify_all();
    all_are_settled_.wait(lock, [this] { return unsettled_ == 0; });
  }

  RunnerStats stats() const override {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

 private:
  std::exception_ptr answer(std::span<const Input> inputs, const RequestOptions& options, Outputs& outputs,
                            const Runner::Callback* done) noexcept {
    std::unique_lock lock(mutex_);
    const bool is_accepted = !is_closed_;
    if (is_accepted) ++unsettled_;
    Worker* const worker = is_accepted ? take_worker(lock) : nullptr;
    lock.unlock();

    uint64_t rows = 0;
    std::exception_ptr error = error_from([&] {
      if (worker == nullptr) throw closed_error();
      outputs = call(*worker, inputs, options);
      rows = methods_.front().rows_in(worker->tensors);
    });

    lock.lock();
    ++(error ? stats_.failed : stats_.succeeded);
    stats_.batches += error ? 0 : 1;
    stats_.rows += rows;
    stats_.row_capacity += rows;
    if (worker != nullptr) idle_.push_back(worker);
    if (stats_.queued > 0) worker_is_free_.notify_one();
    if (done != nullptr) {
      lock.unlock();
      (*done)(std::move(outputs), std::exchange(error, nullptr));
      if (!is_accepted) return nullptr;
      lock.lock();
    }
    if (is_accepted && --unsettled_ == 0 && is_closed_) all_are_settled_.notify_all();
    return error;
  }

  /// Null if the wait is cancelled.
  Worker* take_worker(std::unique_lock<std::mutex>& lock) {
    ++stats_.queued;
    worker_is_free_.wait(lock, [this] { return !idle_.empty() || is_cancelling_; });
    --stats_.queued;
    if (is_cancelling_) return nullptr;
    Worker* const worker = idle_.back();
    idle_.pop_back();
    return worker;
  }

  Outputs call(Worker& worker, std::span<const Input> inputs, const RequestOptions& options) const {
    check(options);
    const Method& method = methods_.front();
    method.arrange(inputs, worker.tensors);
    const auto tensors = kind_ == Kind::kHostConcat ? side_by_side(worker) : std::span(worker.tensors);
    std::unique_lock<std::mutex> turn;
    if (options.sequence != nullptr) turn = std::unique_lock(options.sequence->turn);
    return worker.call(method, tensors, options.sequence.get());
  }

  std::span<const ferrule_tensor> side_by_side(Worker& worker) const {
    const Method& method = methods_.front();
    method.check(worker.tensors);
    InputBlock& block = worker.block;
    if (!method.has_fixed_inputs || block.tensors().empty()) {
      InputBlock laid_out = std::exchange(block, {});
      laid_out.clear(worker.tensors.size());
      for (const ferrule_tensor& tensor : worker.tensors) laid_out.own(tensor);
      laid_out.allocate();
      block = std::move(laid_out);
    }
    for (size_t i = 0; i < worker.tensors.size(); ++i) copy_dense(worker.tensors[i], block.data(i));
    return block.tensors();
  }

  mutable std::mutex mutex_;
  std::condition_variable worker_is_free_;
  std::condition_variable all_are_settled_;
  RunnerStats stats_;
  size_t unsettled_ = 0;
  bool is_closed_ = false;
  bool is_cancelling_ = false;
};

}  // namespace

std::unique_ptr<Runner::Engine> make_direct_engine(Kind kind, const Program& program,
                                                   const RunnerOptions& options) {
  return std::make_unique<DirectEngine>(kind, program, options);
}

}  // namespace ferrule::runners
