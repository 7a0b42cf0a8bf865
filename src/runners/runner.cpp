// What all runners share, and which engine each one has.
#include "runners/engine.h"
#include "runners/fusion.h"
#include "runners/sequence.h"

namespace ferrule {
namespace {

constexpr size_t kMostWorkers = 1024;

void check_options(const RunnerOptions& options) {
  if (options.workers == 0 || options.workers > kMostWorkers) {
    throw Error("a runner takes 1 to " + std::to_string(kMostWorkers) + " workers, not " +
                std::to_string(options.workers));
  }
  if (options.timeout.count() < 0) throw Error("a runner's timeout cannot be negative");
  if (options.instance.arena != nullptr || options.instance.state != nullptr)
    throw Error("a runner makes its own arenas and states: lend it none");
  if (options.instance.packed)
    throw Error("leave `packed` unset: a PackRunner uses the packed form by itself");
}

}  // namespace

using runners::Kind;

Runner::Engine::Engine(Kind kind, const Program& program, const RunnerOptions& options)
    : kind_(kind), program_(program), options_(options), number_(runners::unique_number()) {
  check_options(options);
  if (kind == Kind::kFusion) {
    for (size_t index = 0; index < program.method_count(); ++index) methods_.emplace_back(program, index);
  } else {
    methods_.emplace_back(program, options.instance.method);
  }
  workers_.reserve(options.workers);
  for (size_t i = 0; i < options.workers; ++i) {
    runners::Worker& worker = workers_.emplace_back(program, options.instance);
    // A PackRunner may never need the padded form, whose bounds can ask for a far larger arena.
    for (const runners::Method& method : methods_)
      worker.instance(method, kind == Kind::kPack && method.is_packed);
    idle_.push_back(&worker);
  }
}

std::shared_ptr<Sequence> Runner::Engine::new_sequence(size_t model) const {
  runners::check_model(model, methods_.size());
  return std::make_shared<Sequence>(number_, model);
}

void Runner::Engine::check(const RequestOptions& options) const {
  if (options.index) runners::check_model(*options.index, methods_.size());
  if (options.sequence != nullptr && options.sequence->runner != number_)
    throw Error("the sequence belongs to another runner");
}

Runner::Runner(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}

Runner::~Runner() { close(); }

Outputs Runner::run(std::span<const Input> inputs, const RequestOptions& options) {
  return engine_->run(inputs, options);
}

std::future<Outputs> Runner::submit(std::span<const Input> inputs, const RequestOptions& options) {
  auto promise = std::make_shared<std::promise<Outputs>>();
  std::future<Outputs> future = promise->get_future();
  submit(inputs, options, [promise = std::move(promise)](Outputs outputs, std::exception_ptr error) {
    error ? promise->set_exception(std::move(error)) : promise->set_value(std::move(outputs));
  });
  return future;
}

void Runner::submit(std::span<const Input> inputs, const RequestOptions& options, Callback done) {
  if (!done) throw Error("submit needs a callback that can be called");
  engine_->submit(inputs, options, std::move(done));
}

std::shared_ptr<Sequence> Runner::new_sequence(size_t index) { return engine_->new_sequence(index); }
void Runner::close(bool cancel) { engine_->close(cancel); }
RunnerStats Runner::stats() const { return engine_->stats(); }
const Program& Runner::program() const { return engine_->program(); }

LightRunner::LightRunner(const Program& program, const RunnerOptions& options)
    : Runner(make_direct_engine(Kind::kLight, program, options)) {}

HostConcatRunner::HostConcatRunner(const Program& program, const RunnerOptions& options)
    : Runner(make_direct_engine(Kind::kHostConcat, program, options)) {}

ModelRunner::ModelRunner(const Program& program, const RunnerOptions& options)
    : Runner(make_queued_engine(Kind::kModel, program, options)) {}

FusionRunner::FusionRunner(const Program& program, const RunnerOptions& options)
    : Runner(make_queued_engine(Kind::kFusion, program, options)) {}

PackRunner::PackRunner(const Program& program, const RunnerOptions& options)
    : Runner(make_queued_engine(Kind::kPack, program, options)) {}

}  // namespace ferrule
