// Runners with a queue, and a thread for each worker that takes batches from it.
#include <condition_variable>
#include <system_error>
#include <thread>

#include "runners/batch.h"
#include "runners/engine.h"
#include "runners/errors.h"
#include "runners/fusion.h"
#include "runners/queue.h"

namespace ferrule::runners {
namespace {

using Lock = std::unique_lock<std::mutex>;

/// Where run() waits for a worker's answer.
class Answer {
 public:
  void set(Outputs outputs, std::exception_ptr error) {
    const Lock lock(mutex_);
    outputs_ = std::move(outputs);
    error_ = std::move(error);
    is_set_ = true;
    was_set_.notify_one();
  }

  Outputs get() {
    Lock lock(mutex_);
    was_set_.wait(lock, [this] { return is_set_; });
    if (error_) std::rethrow_exception(error_);
    return std::move(outputs_);
  }

 private:
  std::mutex mutex_;
  std::condition_variable was_set_;
  Outputs outputs_;
  std::exception_ptr error_;
  bool is_set_ = false;
};

class QueuedEngine final : public Runner::Engine {
 public:
  QueuedEngine(Kind kind, const Program& program, const RunnerOptions& options)
      : Engine(kind, program, options),
        policy_{kind == Kind::kPack, options.drop_padding, options.max_batch},
        queue_(options) {
    try {
      for (size_t i = 0; i < workers_.size(); ++i) {
        std::vector<Piece> room;
        room.reserve(Queue::kMostPieces);
        threads_.emplace_back([this, pieces = std::move(room)]() mutable { serve(pieces); });
      }
    } catch (const std::exception& error) {
      stop();
      throw Error(std::string("cannot start a runner's thread: ") + error.what(), FERRULE_OUT_OF_MEMORY);
    }
  }

  ~QueuedEngine() override { stop(); }

  Outputs run(std::span<const Input> inputs, const RequestOptions& options) override {
    Answer answer;
    accept(inputs, options, true, [&answer](Outputs outputs, std::exception_ptr error) {
      answer.set(std::move(outputs), std::move(error));
    });
    return answer.get();
  }

  void submit(std::span<const Input> inputs, const RequestOptions& options, Runner::Callback done) override {
    accept(inputs, options, false, std::move(done));
  }

  void close(bool cancel) override {
    Lock lock(mutex_);
    is_closed_ = true;
    is_cancelling_ = is_cancelling_ || cancel;
    cancel_waiting(lock);
    has_work_.notify_all();
    all_are_settled_.wait(lock, [this] { return unsettled_ == 0; });
  }

  RunnerStats stats() const override {
    const Lock lock(mutex_);
    RunnerStats stats = stats_;
    stats.queued = queue_.waiting();
    return stats;
  }

 private:
  void accept(std::span<const Input> inputs, const RequestOptions& options, bool caller_waits,
              Runner::Callback done) noexcept {
    bool is_rejected = false;
    std::exception_ptr error = error_from([&] {
      std::unique_ptr<Request> request = make_request(inputs, options, !caller_waits, is_rejected);
      Lock lock(mutex_);
      check_room(request->input_bytes, is_rejected);
      const bool runs_here =
          caller_waits && !idle_.empty() && !queue_.has_lines() && queue_.needs_no_wait(*request);
      runs_here ? Queue::bypass(*request) : queue_.add(*request);
      ++unsettled_;
      request->done = std::move(done);
      // From here it is settle() that frees it.
      const Piece whole{request.get(), 0, request.release()->rows};
      if (runs_here) run_pieces(lock, {&whole, 1});
      wake_if_needed();
    });
    if (!error) return;
    {
      const Lock lock(mutex_);
      ++(is_rejected ? stats_.rejected : stats_.failed);
    }
    done({}, std::move(error));
  }

  std::unique_ptr<Request> make_request(std::span<const Input> inputs, const RequestOptions& options,
                                        bool must_copy, bool& is_rejected) const {
    check(options);
    ModelChoice choice;
    if (kind_ == Kind::kFusion) {
      choice = choose_model(methods_, inputs, options);
      inputs = choice.inputs;
    }
    const Method& method = methods_[choice.model];
    std::vector<ferrule_tensor> tensors;
    method.arrange(inputs, tensors);
    method.check(tensors, leeway_of(method, policy_));
    if (must_copy) {
      size_t bytes = 0;
      for (const ferrule_tensor& tensor : tensors) bytes += byte_count(tensor);
      const Lock lock(mutex_);
      check_room(bytes, is_rejected);
    }
    auto request = std::make_unique<Request>();
    request->method = &method;
    request->most_tokens = queue_.most_tokens();
    request->sequence = options.sequence;
    request->output_prefix = std::move(choice.prefix);
    plan(*request, tensors, policy_, must_copy);
    return request;
  }

  void check_room(size_t bytes, bool& is_rejected) const {
    if (is_closed_) throw closed_error();
    is_rejected = queue_.is_full(bytes);
    if (is_rejected)
      throw Error("the runner's queue is full, with " + std::to_string(queue_.waiting()) +
                      " requests: try again later",
                  FERRULE_BUSY);
  }

  void wake_if_needed() {
    if (queue_.has_lines() && !idle_.empty()) has_work_.notify_one();
  }

  void serve(std::vector<Piece>& pieces) noexcept {
    Lock lock(mutex_);
    while (!is_stopping_) {
      cancel_waiting(lock);
      pieces.clear();
      const auto due =
          idle_.empty() ? Queue::Clock::time_point::max() : queue_.take(pieces, idle_.size(), is_closed_);
      if (!pieces.empty()) {
        run_pieces(lock, pieces);
      } else if (due != Queue::Clock::time_point::max()) {
        has_work_.wait_until(lock, due);
      } else if (!is_stopping_) {
        has_work_.wait(lock);
      }
    }
  }

  /// Takes an idle worker, and lets go of the lock meanwhile.
  void run_pieces(Lock& lock, std::span<const Piece> pieces) noexcept {
    Worker& worker = *idle_.back();
    idle_.pop_back();
    wake_if_needed();
    lock.unlock();
    RunnerStats calls;
    run_batch(worker, pieces, calls);
    lock.lock();
    for (const auto count : {&RunnerStats::batches, &RunnerStats::packed_batches, &RunnerStats::rows,
                             &RunnerStats::row_capacity, &RunnerStats::tokens, &RunnerStats::padding_tokens})
      stats_.*count += calls.*count;
    // Before any answer, so that a caller who comes straight back finds it idle.
    idle_.push_back(&worker);
    for (const Piece& piece : pieces) finish(lock, piece);
  }

  void cancel_waiting(Lock& lock) noexcept {
    while (is_cancelling_ && queue_.has_lines()) {
      const Piece piece = queue_.take_any();
      fail(*piece.request, error_from([] {
        throw Error("the runner was closed before the request ran", FERRULE_CANCELLED);
      }));
      finish(lock, piece);
    }
  }

  void finish(Lock& lock, const Piece& piece) noexcept {
    piece.request->finished_rows += piece.rows;
    if (piece.request->finished_rows == piece.request->rows)
      settle(lock, std::unique_ptr<Request>(piece.request));
  }

  void settle(Lock& lock, std::unique_ptr<Request> request) noexcept {
    if (!request->error && needs_finishing(*request)) {
      lock.unlock();
      request->error = error_from([&] { finish_outputs(*request); });
      lock.lock();
    }
    ++(request->error ? stats_.failed : stats_.succeeded);
    lock.unlock();
    if (request->error) request->outputs.clear();
    // Neither the callback nor what it holds is called or destroyed under the lock.
    std::exchange(request->done, nullptr)(std::move(request->outputs),
                                          std::exchange(request->error, nullptr));
    if (request->sequence == nullptr) request.reset();
    lock.lock();
    if (request != nullptr) {
      queue_.release(*request);
      wake_if_needed();
    }
    if (--unsettled_ == 0 && is_closed_) all_are_settled_.notify_all();
  }

  void stop() noexcept {
    {
      const Lock lock(mutex_);
      is_stopping_ = true;
      has_work_.notify_all();
    }
    for (std::thread& thread : threads_) thread.join();
  }

  const Policy policy_;
  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable all_are_settled_;
  Queue queue_;
  RunnerStats stats_;
  size_t unsettled_ = 0;
  bool is_closed_ = false;
  bool is_cancelling_ = false;
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace

std::unique_ptr<Runner::Engine> make_queued_engine(Kind kind, const Program& program,
                                                   const RunnerOptions& options) {
  return std::make_unique<QueuedEngine>(kind, program, options);
}

}  // namespace ferrule::runners
