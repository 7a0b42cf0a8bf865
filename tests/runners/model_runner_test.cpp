// Merging, splitting and the queue.
#include <atomic>

#include "runners/requests.h"

namespace {

std::atomic<int> arrays_to_refuse{0};

}  // namespace

// Outputs are the only arrays that a runner makes this way.
void* operator new[](size_t bytes) {
  if (arrays_to_refuse > 0 && arrays_to_refuse-- > 0) throw std::bad_alloc();
  return ::operator new(bytes);
}
void operator delete[](void* memory) noexcept { ::operator delete(memory); }
void operator delete[](void* memory, size_t /*bytes*/) noexcept { ::operator delete(memory); }

namespace ferrule::test {
namespace {

using namespace std::chrono_literals;

std::vector<Feeds> lookups(const std::vector<int64_t>& rows) {
  std::vector<Feeds> requests;
  for (const int64_t count : rows)
    requests.push_back({words({count}, static_cast<unsigned>(requests.size()))});
  return requests;
}

TEST(ModelRunner, MergesAndSplitsUpToMaxBatch) {
  const Program program = lookup_model().compile();
  ModelRunner runner(program, {.max_batch = 4});
  const RunnerStats stats = expect_answers_as_alone(runner, lookups({1, 2, 11, 1, 1}), program);
  EXPECT_THAT((std::vector{stats.batches, stats.rows, stats.row_capacity}), ElementsAre(4, 16, 16));
}

TEST(ModelRunner, TakesAnyRowsAtAFixedOrBoundedBatch) {
  const Program open = lookup_model().compile();
  for (const Bounds bounds : {Bounds{1, 1}, Bounds{4, 4}, Bounds{3, 5}}) {
    ModelRunner runner(lookup_model().compile({.dims = {{"batch", bounds}}}));
    EXPECT_EQ(expect_answers_as_alone(runner, lookups({1, 4, 7, 1}), open).batches,
              (13 + bounds.max - 1) / bounds.max);
    for (const Feeds& feeds : lookups({1, 9}))
      EXPECT_TRUE(agree(runner.run(feeds.inputs()), run_alone(open, feeds)));
  }
}

TEST(ModelRunner, MergesOnlyWhereSharedInputsAndOtherExtentsAgree) {
  OnnxModel model;
  const std::string x = model.input("x", {"batch", "width"});
  const std::string scale = model.input("scale", {1});
  model.output("y", model.node("Transpose", {model.node("Mul", {x, scale})}, {{"perm", {1, 0}}}));
  model.output("shared", model.node("Neg", {scale}));
  const Program program = model.compile();
  ASSERT_EQ(program.ports(FERRULE_OUTPUT)[0].batch_axis, 1);
  std::vector<Feeds> requests;
  for (unsigned i = 0; i < 12; ++i)
    requests.push_back({noise("x", {1 + i % 3, 2 + i % 2}, i), noise("scale", {1}, i / 6)});
  ModelRunner runner(program);
  EXPECT_EQ(expect_answers_as_alone(runner, requests, program).batches, 4);
}

TEST(ModelRunner, RunsAloneWhatMixesRowsOrHasNone) {
  OnnxModel model;
  const std::string x = model.input("x", {"batch"});
  model.output("y", model.node("Sub", {x, model.node("ReduceMean", {x}, {{"axes", {0}}})}));
  const Program mixing = model.compile();
  ModelRunner runner(mixing, {.max_batch = 2});
  EXPECT_EQ(expect_answers_as_alone(runner, {{noise("x", {3}, 1)}, {noise("x", {3}, 2)}}, mixing).batches, 2);

  ModelRunner lookup(lookup_model().compile());
  EXPECT_EQ(expect_answers_as_alone(lookup, lookups({1, 0, 1}), lookup.program()).batches, 2);
}

TEST(ModelRunner, FindsTheRequestThatFailsABatch) {
  const Program program = lookup_model(8).compile();
  std::vector<Feeds> requests = lookups({8, 1, 2, 3, 1, 9, 1});
  requests[3] = {array_of<int64_t>("ids", {3}, {1, kWords, 2})};
  ModelRunner runner(program);
  Futures futures;
  EXPECT_EQ(submit_together(runner, requests, futures).failed, 1);
  EXPECT_THAT(failure_of(futures[3]).message, HasSubstr("index 50 is out of range"));
  const Program open = lookup_model().compile();
  for (const size_t i : {0, 1, 2, 4, 5, 6})
    EXPECT_TRUE(agree(futures[i].get(), run_alone(open, requests[i])));
}

TEST(ModelRunner, LetsTheOldestRequestLead) {
  ModelRunner runner(encoder_model().compile(), {.max_batch = 2});
  std::vector<int> order;
  {
    const Stall stall(runner, sentences({"1"}));
    for (int i = 0; i < 6; ++i) {
      runner.submit(sentences({i == 2 ? "111" : "11"}).inputs(), {},
                    [&order, i](Outputs, std::exception_ptr) { order.push_back(i); });
    }
  }
  runner.close();
  EXPECT_THAT(order, ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(ModelRunner, WithATimeoutWaitsForAFullBatchOrTheTimeOrAClose) {
  const Program program = lookup_model().compile();
  const Feeds one{words({1})};
  ModelRunner patient(program, {.max_batch = 3, .timeout = std::chrono::microseconds::max()});
  Futures futures;
  for (int i = 0; i < 4; ++i) futures.push_back(patient.submit(one.inputs()));
  futures[2].wait();
  EXPECT_THAT((std::vector{patient.stats().batches, patient.stats().queued}), ElementsAre(1, 1));
  patient.close();
  EXPECT_TRUE(agree(futures[3].get(), run_alone(program, one)));

  EXPECT_TRUE(agree(ModelRunner(program, {.timeout = 1ms}).run(one.inputs()), run_alone(program, one)));
}

TEST(ModelRunner, AFullQueueAnswersAtOnce) {
  const Feeds one{words({1})};
  for (const RunnerOptions& options : {RunnerOptions{.max_queue = 2}, RunnerOptions{.max_queue_bytes = 20}}) {
    ModelRunner runner(lookup_model().compile(), options);
    Stall stall(runner, {words({100})});
    Futures futures;
    for (int i = 0; i < 3; ++i) futures.push_back(runner.submit(one.inputs()));
    EXPECT_EQ(failure_of(futures[2]).code, FERRULE_BUSY);
    EXPECT_EQ(failure_of([&] { runner.run(one.inputs()); }).code, FERRULE_BUSY);
    EXPECT_THAT((std::vector{runner.stats().queued, runner.stats().rejected, runner.stats().failed}),
                ElementsAre(2, 2, 0));
    stall.end();
    EXPECT_EQ(failure_of(futures[1]).code, FERRULE_OK);
  }
}

TEST(ModelRunner, CancellingFailsWhatWaitsWithoutWaitingForAWorker) {
  const Feeds one{array_of<int64_t>("x", {1}, {1})};
  ModelRunner runner(sum_model().compile(kSumIsState));
  const RequestOptions in_sequence{.sequence = runner.new_sequence()};
  Stall stall(runner, one);
  Futures futures;
  for (int i = 0; i < 6; ++i)
    futures.push_back(runner.submit(one.inputs(), i % 2 == 0 ? in_sequence : RequestOptions{}));
  std::thread closer([&] { runner.close(true); });
  for (std::future<Outputs>& future : futures) EXPECT_EQ(failure_of(future).code, FERRULE_CANCELLED);
  stall.end();
  closer.join();
}

TEST(ModelRunner, ALackOfMemoryFailsOneRequest) {
  const Program program = lookup_model().compile();
  const Feeds one{words({1})};
  ModelRunner runner(program);
  Stall stall(runner, one);
  std::future<Outputs> first = runner.submit(one.inputs());
  std::future<Outputs> second = runner.submit(one.inputs());
  arrays_to_refuse = 1;
  stall.end();
  EXPECT_EQ(failure_of(first).code, FERRULE_OUT_OF_MEMORY);
  EXPECT_TRUE(agree(second.get(), run_alone(program, one)));
}

}  // namespace
}  // namespace ferrule::test
