#pragma once

#include "runners/method.h"
#include "runners/worker.h"

namespace ferrule {
namespace runners {

enum class Kind { kLight, kHostConcat, kModel, kFusion, kPack };

/// With no queue: kLight and kHostConcat.
std::unique_ptr<Runner::Engine> make_direct_engine(Kind kind, const Program& program,
                                                   const RunnerOptions& options);
std::unique_ptr<Runner::Engine> make_queued_engine(Kind kind, const Program& program,
                                                   const RunnerOptions& options);

}  // namespace runners

// A nested class would be exported with its owner.
class [[gnu::visibility("hidden")]] Runner::Engine {
 public:
  Engine(runners::Kind kind, const Program& program, const RunnerOptions& options);
  virtual ~Engine() = default;

  virtual Outputs run(std::span<const Input> inputs, const RequestOptions& options) = 0;
  virtual void submit(std::span<const Input> inputs, const RequestOptions& options, Callback done) = 0;
  virtual void close(bool cancel) = 0;
  virtual RunnerStats stats() const = 0;

  std::shared_ptr<Sequence> new_sequence(size_t model) const;
  const Program& program() const { return program_; }

 protected:
  /// Throws if the index or the sequence is not one of this runner's.
  void check(const RequestOptions& options) const;

  const runners::Kind kind_;
  const Program program_;
  const RunnerOptions options_;
  /// The models that a request may pick: for any but a FusionRunner, one.
  std::vector<runners::Method> methods_;
  std::vector<runners::Worker> workers_;
  /// The last was used most recently, so its memory is the likeliest to be in a cache.
  std::vector<runners::Worker*> idle_;

 private:
  const uint64_t number_;
};

}  // namespace ferrule
