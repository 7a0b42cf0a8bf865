// What holds for all five runners.
#include <atomic>
#include <random>

#include "runners/requests.h"

namespace ferrule::test {
namespace {

class EveryRunner : public ::testing::TestWithParam<std::string> {
 protected:
  static std::shared_ptr<Runner> make(const Program& program, const RunnerOptions& options = {}) {
    if (GetParam() == "Light") return std::make_shared<LightRunner>(program, options);
    if (GetParam() == "HostConcat") return std::make_shared<HostConcatRunner>(program, options);
    if (GetParam() == "Model") return std::make_shared<ModelRunner>(program, options);
    if (GetParam() == "Fusion") return std::make_shared<FusionRunner>(program, options);
    return std::make_shared<PackRunner>(program, options);
  }

  static void on_threads(unsigned count, const std::function<void(unsigned)>& body) {
    std::vector<std::thread> threads;
    for (unsigned i = 0; i < count; ++i) threads.emplace_back(body, i);
    for (std::thread& thread : threads) thread.join();
  }
};

INSTANTIATE_TEST_SUITE_P(, EveryRunner, ::testing::Values("Light", "HostConcat", "Model", "Fusion", "Pack"),
                         [](const auto& each) { return each.param; });

TEST_P(EveryRunner, TakesInputsInAnyOrderUnnamedOrStrided) {
  const Program program = encoder_model().compile();
  const auto runner = make(program);
  const Feeds feeds{array_of<int64_t>("ids", {2, 3}, {1, 2, 3, 4, 5, 6}),
                    sentences({"111", "111"}).arrays[1]};
  const Outputs expected = run_alone(program, feeds);
  std::vector<Input> inputs = feeds.inputs();
  EXPECT_TRUE(agree(runner->run(std::vector{inputs[1], inputs[0]}), expected));

  const int64_t columns_backwards[] = {3, 6, 2, 5, 1, 4};
  const int64_t strides[] = {8, -16};
  const int64_t repeated[] = {0, 0};
  inputs[0] = {"", {columns_backwards + 4, FERRULE_INT64, 2, inputs[0].tensor.shape, strides}};
  inputs[1] = {"", {columns_backwards + 4, FERRULE_INT64, 2, inputs[0].tensor.shape, repeated}};
  EXPECT_TRUE(agree(runner->run(inputs), expected));
  EXPECT_TRUE(agree(runner->submit(inputs).get(), expected));
}

TEST_P(EveryRunner, GivesOutputsWhoseSizeDependsOnData) {
  OnnxModel model;
  model.output("places", model.node("NonZero", {model.input("x", {"n"})}));
  const Program program = model.compile();
  const Feeds feeds{array_of<float>("x", {4}, {0, 2, 0, 3})};
  EXPECT_TRUE(agree(make(program)->run(feeds.inputs()), run_alone(program, feeds)));
}

TEST_P(EveryRunner, FollowsAStateThatGrows) {
  OnnxModel model;
  const std::string all =
      model.node("Concat", {model.input("past", {"seen"}), model.input("x", {1})}, {{"axis", {0}}});
  model.output("y", all);
  model.output("next", all);
  const auto runner = make(model.compile({.state = {{"next", "past"}}}));
  const RequestOptions stream{.sequence = runner->new_sequence()};
  const auto append = [&](float x, const RequestOptions& options) {
    return floats_of(runner->run(Feeds{array_of<float>("x", {1}, {x})}.inputs(), options)[0]);
  };
  append(1, stream);
  EXPECT_THAT(append(2, stream), ElementsAre(1, 2));
  EXPECT_THAT(append(9, {}), ElementsAre(9));
  EXPECT_THAT(append(3, stream), ElementsAre(1, 2, 3));
}

TEST_P(EveryRunner, ExplainsBadInputs) {
  const auto runner = make(encoder_model().compile());
  const Feeds feeds = sentences({"11"});
  const auto expect_error = [&](const char* text, const std::function<void(std::vector<Input>&)>& spoil) {
    std::vector<Input> inputs = feeds.inputs();
    spoil(inputs);
    std::future<Outputs> future = runner->submit(inputs);
    EXPECT_THAT(failure_of(future).message, ::testing::ContainsRegex(text));
    EXPECT_THAT(failure_of([&] { runner->run(inputs); }).message, ::testing::ContainsRegex(text));
  };
  using Inputs = std::vector<Input>;
  const int64_t negative[] = {-1, 2};
  const int64_t huge[] = {int64_t{1} << 62, 2};
  expect_error("no input \"a.x1b\"", [](Inputs& all) { all[0].name = "a\x1b"; });
  expect_error("\"ids\" is given twice", [](Inputs& all) { all[1].name = "ids"; });
  expect_error("\"mask\" is missing", [](Inputs& all) { all.pop_back(); });
  expect_error("\"ids\" is missing", [](Inputs& all) { all.clear(); });
  expect_error("name all of them", [](Inputs& all) { all[0].name = ""; });
  expect_error("takes 2 inputs, but got 1", [](Inputs& all) { all = {{"", all[0].tensor}}; });
  expect_error("must be int64, but is float32", [](Inputs& all) { all[0].tensor.dtype = FERRULE_FLOAT32; });
  expect_error("no known type", [](Inputs& all) { all[0].tensor.dtype = static_cast<ferrule_dtype>(0); });
  expect_error("but must have", [](Inputs& all) { all[0].tensor.rank = 1; });
  expect_error("has no shape", [](Inputs& all) { all[0].tensor.shape = nullptr; });
  expect_error("has no data", [](Inputs& all) { all[1].tensor.data = nullptr; });
  expect_error("has shape -1x2", [&](Inputs& all) { all[0].tensor.shape = negative; });
  expect_error("too large|impossible",
               [&](Inputs& all) { all[0].tensor.shape = all[1].tensor.shape = huge; });
  EXPECT_EQ(runner->stats().failed, 26);
  EXPECT_TRUE(agree(runner->run(feeds.inputs()), run_alone(runner->program(), feeds)));
}

TEST_P(EveryRunner, RefusesBadOptions) {
  const Program program = lookup_model().compile();
  EXPECT_THROW(make(program, {.workers = 0}), Error);
  EXPECT_THROW(make(program, {.timeout = std::chrono::microseconds(-1)}), Error);
  EXPECT_THROW(make(program, {.instance = {.arena = make_arena(program)}}), Error);
  const RequestOptions foreign{.sequence = make(program)->new_sequence()};
  EXPECT_THAT(failure_of([&] { make(program)->run(Feeds{words({1})}.inputs(), foreign); }).message,
              HasSubstr("another runner"));
  EXPECT_THROW(make(program)->new_sequence(1), Error);
}

TEST_P(EveryRunner, KeepsEachSequenceInOrderAcrossWorkers) {
  const auto runner = make(sum_model().compile(kSumIsState), {.workers = 3});
  on_threads(6, [&](unsigned client) {
    const RequestOptions options{.sequence = client > 0 ? runner->new_sequence() : nullptr};
    std::mt19937 engine(client);
    std::vector<int64_t> addends(100);
    Futures futures;
    for (int64_t& x : addends) {
      x = static_cast<int64_t>(engine() % (kWords + 5));
      futures.push_back(runner->submit(Feeds{array_of<int64_t>("x", {1}, {x})}.inputs(), options));
    }
    int64_t sum = 0;
    for (size_t i = 0; i < addends.size(); ++i) {
      if (addends[i] >= kWords) {
        EXPECT_EQ(failure_of(futures[i]).code, FERRULE_INVALID_ARGUMENT);
        continue;
      }
      sum = (client > 0 ? sum : 0) + addends[i];
      EXPECT_EQ(elements<int64_t>(futures[i].get()[0].view())[0], sum);
    }
  });
}

TEST_P(EveryRunner, ItsDestructorSettlesEveryFuture) {
  const Program program = lookup_model().compile();
  const Feeds feeds{words({2})};
  Futures futures;
  {
    const auto runner = make(program, {.timeout = std::chrono::hours(1)});
    for (int i = 0; i < 5; ++i) futures.push_back(runner->submit(feeds.inputs()));
  }
  for (std::future<Outputs>& future : futures) EXPECT_TRUE(agree(future.get(), run_alone(program, feeds)));
}

TEST_P(EveryRunner, LosesAndCrossesNothingUnderLoadAndCloses) {
  constexpr unsigned kClients = 8;
  constexpr unsigned kEach = 150;
  const Program program = encoder_model().compile();
  std::vector<Feeds> requests;
  std::vector<Outputs> expected;
  for (unsigned i = 0; i < 40; ++i) {
    std::string mask(2 + i % 5, '1');
    if (i % 4 == 0) mask[0] = '0';
    requests.push_back(sentences(std::vector(1 + i % 7, mask), i));
    expected.push_back(run_alone(program, requests.back()));
    if (i % 10 == 3) requests.back().arrays[0].bytes[1] = std::byte{1};
    if (i % 10 == 7) requests.back().arrays[1].name = "wrong";
    if (i % 10 == 3 || i % 10 == 7) expected.back().clear();
  }
  for (unsigned round = 0; round < 4; ++round) {
    const auto runner = make(program, {.instance = {.threads = 1 + round % 2},
                                       .workers = 1 + round,
                                       .max_queue = 64,
                                       .max_batch = 4,
                                       .timeout = std::chrono::microseconds(round == 2 ? 50 : 0)});
    std::atomic<unsigned> settled{0};
    std::atomic<unsigned> succeeded{0};
    on_threads(kClients, [&](unsigned client) {
      std::mt19937 engine(round * kClients + client);
      for (unsigned i = 0; i < kEach; ++i) {
        const size_t which = engine() % requests.size();
        const auto check = [&, which](const Outputs& outputs, const std::exception_ptr& error) {
          const ferrule_code code =
              error ? failure_of([&] { std::rethrow_exception(error); }).code : FERRULE_OK;
          if (code != FERRULE_BUSY && code != FERRULE_CANCELLED) {
            EXPECT_EQ(code, expected[which].empty() ? FERRULE_INVALID_ARGUMENT : FERRULE_OK);
            EXPECT_TRUE(agree(outputs, expected[which]));
          }
          succeeded += code == FERRULE_OK ? 1 : 0;
          ++settled;
        };
        if (round > 0 && client < 2 && i == kEach - 20) runner->close(round % 2 == 1);
        if (engine() % 3 > 0) {
          runner->submit(requests[which].inputs(), {}, check);
          continue;
        }
        try {
          check(runner->run(requests[which].inputs()), nullptr);
        } catch (const Error&) {
          check({}, std::current_exception());
        }
      }
    });
    runner->close();
    const RunnerStats stats = runner->stats();
    EXPECT_EQ(settled, kClients * kEach);
    EXPECT_EQ(stats.succeeded + stats.failed + stats.rejected, kClients * kEach);
    EXPECT_EQ(stats.succeeded, succeeded);
    EXPECT_GT(stats.succeeded, 20);
    EXPECT_EQ(stats.queued, 0);
  }
}

}  // namespace
}  // namespace ferrule::test
