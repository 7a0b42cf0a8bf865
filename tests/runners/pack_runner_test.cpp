#include "runners/requests.h"

namespace ferrule::test {
namespace {

const CompileOptions kFixed{.shapes = {{"ids", {3, 10}}, {"mask", {3, 10}}}};

/// What a request gets alone, with zeros for the tokens under its mask's zeros.
Outputs alone_without_padding(const Program& program, const Feeds& feeds) {
  Outputs outputs = run_alone(program, feeds);
  auto* const tokens = reinterpret_cast<float*>(outputs[0].data.get());
  const std::span<const int64_t> mask = elements<int64_t>(feeds.inputs()[1].tensor);
  for (size_t i = 0; i < mask.size(); ++i) std::fill_n(tokens + i * kWidth, mask[i] == 0 ? kWidth : 0, 0.0F);
  return outputs;
}

RunnerStats expect_padding_dropped(Runner& runner, const std::vector<Feeds>& requests) {
  const Program oracle = encoder_model().compile();
  Futures futures;
  const RunnerStats stats = submit_together(runner, requests, futures);
  for (size_t i = 0; i < requests.size(); ++i)
    EXPECT_TRUE(agree(futures[i].get(), alone_without_padding(oracle, requests[i]))) << "request " << i;
  return stats;
}

std::vector<uint64_t> calls_and_tokens(const RunnerStats& stats) {
  return {stats.batches, stats.packed_batches, stats.tokens, stats.padding_tokens};
}

TEST(PackRunner, PacksRowsOfAnyLengthAndDropsTheirPadding) {
  PackRunner runner(encoder_model().compile());
  const RunnerStats stats = expect_padding_dropped(
      runner, {sentences({"111"}, 1), sentences({"1"}, 2), sentences({"11000", "11111", "10000"}, 3)});
  EXPECT_THAT(calls_and_tokens(stats), ElementsAre(1, 1, 12, 0));
}

TEST(PackRunner, ClosesAPackOnSequencesOrTokens) {
  const Program program = encoder_model().compile();
  const std::vector<Feeds> requests{sentences({"111"}, 1), sentences({"1111", "1100", "1110"}, 2),
                                    sentences({"111111111111"}, 3), sentences({"1"}, 4)};
  PackRunner by_tokens(program, {.max_tokens = 7});
  EXPECT_THAT(calls_and_tokens(expect_padding_dropped(by_tokens, requests)), ElementsAre(4, 4, 25, 0));
  PackRunner by_sequences(program, {.max_batch = 3});
  EXPECT_THAT(calls_and_tokens(expect_padding_dropped(by_sequences, requests)), ElementsAre(2, 2, 25, 0));
}

TEST(PackRunner, KeepsAMaskThatIsNotOnesThenZeros) {
  const Program program = encoder_model().compile();
  PackRunner runner(program);
  const std::vector<Feeds> requests{sentences({"101"}, 1),        sentences({"011"}, 2),
                                    sentences({"000"}, 3),        sentences({"121"}, 4),
                                    sentences({"110", "101"}, 5), sentences({"1011"}, 6)};
  EXPECT_THAT(calls_and_tokens(expect_answers_as_alone(runner, requests, program)), ElementsAre(2, 0, 22, 8));
}

TEST(PackRunner, KeepsPaddingThatIsReadOrWanted) {
  const std::vector<Feeds> requests{sentences({"110"}, 1), sentences({"11"}, 2), sentences({"1111"}, 3)};
  for (const bool reads_padding : {false, true}) {
    const Program program = encoder_model(reads_padding).compile();
    PackRunner runner(program, {.drop_padding = reads_padding});
    EXPECT_THAT(calls_and_tokens(expect_answers_as_alone(runner, requests, program)),
                ElementsAre(2, 1, 9, 1));
  }
}

TEST(PackRunner, ReadsAMaskOfAnyType) {
  Array half = array_of<uint16_t>("mask", {1, 3}, {0x3c00, 0x3c00, 0});
  half.dtype = FERRULE_FLOAT16;
  Array flags = array_of<uint8_t>("mask", {1, 3}, {1, 1, 0});
  flags.dtype = FERRULE_BOOL;
  const Outputs expected = alone_without_padding(encoder_model().compile(), sentences({"110"}));
  for (const Array& mask : {half, flags, array_of<float>("mask", {1, 3}, {1, 1, 0}),
                            array_of<double>("mask", {1, 3}, {1, 1, 0})}) {
    PackRunner runner(encoder_model(false, mask.dtype).compile());
    EXPECT_TRUE(agree(runner.run(Feeds{words({1, 3}), mask}.inputs()), expected));
    EXPECT_THAT(calls_and_tokens(runner.stats()), ElementsAre(1, 1, 2, 0));
  }
}

TEST(PackRunner, WithNoPackedFormPadsToANeighbourOfAboutItsLength) {
  const std::vector<Feeds> requests{sentences({"11"}, 1), sentences({"1110000", "1000000"}, 2),
                                    sentences({"11111"}, 3), sentences({std::string(40, '1')}, 4)};
  PackRunner runner(encoder_model().compile({.pack = false}));
  EXPECT_THAT(calls_and_tokens(expect_padding_dropped(runner, requests)), ElementsAre(2, 0, 60, 9));

  PackRunner reader(encoder_model(true).compile({.pack = false}));
  EXPECT_EQ(expect_answers_as_alone(reader, requests, reader.program()).batches, 4);
}

TEST(PackRunner, TakesShorterRequestsAtAFixedShape) {
  const std::vector<Feeds> requests{sentences({"1111"}, 1), sentences({"110", "111", "100", "111"}, 2),
                                    sentences({"1111111100"}, 3)};
  PackRunner runner(encoder_model().compile(kFixed));
  EXPECT_THAT(calls_and_tokens(expect_padding_dropped(runner, requests)), ElementsAre(1, 1, 21, 0));
  EXPECT_THAT(failure_of([&] { runner.run(sentences({"11111111111"}).inputs()); }).message,
              HasSubstr("axis 1 must be at most 10"));

  CompileOptions unpacked = kFixed;
  unpacked.pack = false;
  PackRunner filler(encoder_model().compile(unpacked));
  EXPECT_THAT(calls_and_tokens(expect_padding_dropped(filler, requests)), ElementsAre(2, 0, 60, 39));
}

TEST(PackRunner, FillsWithZerosForAFixedModelThatReadsThem) {
  PackRunner runner(encoder_model(true).compile(kFixed));
  const Outputs got = runner.run(
      Feeds{array_of<int64_t>("ids", {1, 2}, {7, 9}), array_of<int64_t>("mask", {1, 2}, {1, 1})}.inputs());
  Outputs expected = run_alone(encoder_model(true).compile(),
                               {array_of<int64_t>("ids", {1, 10}, {7, 9, 0, 0, 0, 0, 0, 0, 0, 0}),
                                array_of<int64_t>("mask", {1, 10}, {1, 1, 0, 0, 0, 0, 0, 0, 0, 0})});
  expected[0].shape[1] = 2;
  EXPECT_TRUE(agree(got, expected));
}

TEST(PackRunner, ABadSequenceFailsAlone) {
  const Program program = encoder_model().compile();
  std::vector<Feeds> requests(5, sentences({"111"}));
  requests[1].arrays[0] = array_of<int64_t>("ids", {1, 3}, {1, 2, 99});
  requests[3].arrays[0] = words({1, 4});
  PackRunner runner(program);
  Futures futures;
  submit_together(runner, requests, futures);
  EXPECT_THAT(failure_of(futures[1]).message, HasSubstr("index 99 is out of range"));
  EXPECT_THAT(failure_of(futures[3]).message, HasSubstr("[1, 4, 16] and [1, 3, 1] do not broadcast"));
  for (const size_t i : {0, 2, 4}) EXPECT_TRUE(agree(futures[i].get(), run_alone(program, requests[i])));
}

}  // namespace
}  // namespace ferrule::test
