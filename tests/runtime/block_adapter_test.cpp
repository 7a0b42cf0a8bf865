#include "ferrule/block_adapter.hpp"

#include <random>

#include "support/graphs.h"
#include "support/real_time.h"

namespace ferrule::test::adapter {
namespace {

using namespace ir;
using ::testing::Each;
using ::testing::HasSubstr;
using Options = ferrule_block_adapter_options;
using Signal = std::vector<std::vector<float>>;
using NextSize = std::function<size_t()>;

/// Small whole numbers, on which the models below are exact. None is 0.
Signal test_signal(size_t channels, size_t length) {
  std::mt19937 engine(1);
  Signal signal(channels, std::vector<float>(length));
  for (auto& channel : signal)
    std::ranges::generate(channel, [&] { return static_cast<float>(engine() % 99 + 1); });
  return signal;
}

Signal delayed(Signal signal, size_t latency, float gain = 1) {
  for (auto& channel : signal) {
    channel.insert(channel.begin(), latency, 0.0F);
    channel.resize(channel.size() - latency);
    for (float& sample : channel) sample *= gain;
  }
  return signal;
}

NextSize random_sizes(size_t most, size_t multiple = 1) {
  return [=, engine = std::mt19937(2)]() mutable { return engine() % (most + 1) * multiple; };
}

/// In place. `failures` counts the blocks that fail, and without it none may.
Signal played(BlockAdapter& adapter, Signal signal, const NextSize& next_size, int* failures = nullptr) {
  for (size_t start = 0, count = 0; start < signal[0].size(); start += count) {
    count = std::min(next_size(), signal[0].size() - start);
    std::vector<float*> channels;
    for (auto& channel : signal) channels.push_back(channel.data() + start);
    ferrule_status status;
    if (adapter.process(channels.data(), channels.data(), count, &status)) continue;
    if (failures == nullptr) throw Error(status);
    ++*failures;
  }
  return signal;
}

Program doubler(const Shape& shape) {
  Model model;
  model.output(model.input("x", shape) * 2);
  return model.compile();
}

Program any_length_doubler(Range lengths) {
  Model model;
  model.output(model.input("x", {1, 2, model.dimension("length", lengths)}) * 2);
  return model.compile();
}

/// Scales frames of 4 by the entry of {1, 10} that "choice" picks, and also counts its calls.
Program knob_program() {
  Model model;
  const Value choice = model.input("choice", {1}, DType::kInt64);
  const Value x = model.input("x", {4});
  const Value calls = model.input("calls", {1});
  model.state(calls, calls + 1);
  model.output(calls + 1);
  model.output(x * gather(model.builder().constant(floats({1, 10})), choice, 0));
  return model.compile();
}

BlockAdapter knob_adapter(Options options = {}) {
  const Tensor choice = integers({0});
  const ferrule_tensor inputs[] = {view_of(choice), {}};
  options.input = 1;
  options.output = options.output == 0 ? 1 : options.output;
  options.inputs = inputs;
  options.input_count = 2;
  return BlockAdapter(knob_program(), options);
}

bool choose(BlockAdapter& adapter, int64_t choice) {
  return adapter.set_input(0, view_of(integers({choice})));
}

TEST(BlockAdapter, FixedFramesFromAnyBlocksInEveryLayout) {
  const Signal signal = test_signal(3, 500);
  for (const Shape& shape : {Shape{3, 16}, {16, 3}, {1, 3, 16}, {1, 16, 3}, {3, 16, 1}, {16, 1, 3}}) {
    BlockAdapter adapter(doubler(shape));
    EXPECT_EQ(adapter.info().input_channels, 3);
    EXPECT_EQ(adapter.info().output_channels, 3);
    EXPECT_EQ(adapter.latency(), 15);
    EXPECT_EQ(played(adapter, signal, random_sizes(40)), delayed(signal, 15, 2));
  }
}

TEST(BlockAdapter, ChannelsKeepTheirIdentityWhenTheModelChangesTheLayout) {
  Model model;
  const Value x = model.input("x", {4, 4});
  model.output(transpose(x * model.builder().constant(floats({1, 2, 3, 4})), {1, 0}));
  BlockAdapter adapter(model.compile(), {.input_time_axis = -2, .output_time_axis = -1});
  const Signal signal = test_signal(4, 50);
  const Signal result = played(adapter, signal, random_sizes(9));
  for (size_t i = 0; i < 4; ++i) EXPECT_EQ(result[i], delayed(signal, 3, static_cast<float>(i + 1))[i]);
}

TEST(BlockAdapter, APromisedBlockSizeGivesTheLeastLatency) {
  const Program program = doubler({12});
  for (size_t block = 1; block <= 30; ++block) {
    size_t most_waiting = 0;
    for (size_t blocks = 1; blocks <= 12; ++blocks)
      most_waiting = std::max(most_waiting, blocks * block % 12);
    BlockAdapter adapter(program, {.block_multiple = block});
    EXPECT_EQ(adapter.latency(), most_waiting) << block;
    const Signal signal = test_signal(1, 40 * block);
    EXPECT_EQ(played(adapter, signal, random_sizes(2, block)), delayed(signal, most_waiting, 2)) << block;
  }
}

TEST(BlockAdapter, ABrokenPromiseGivesSilenceAndAStatus) {
  BlockAdapter adapter(doubler({12}), {.block_multiple = 6});
  EXPECT_THAT(error_of([&] { played(adapter, test_signal(1, 5), [] { return 5; }); }),
              HasSubstr("block_multiple"));
  int failures = 0;
  EXPECT_THAT(played(
                  adapter, test_signal(1, 5), [] { return 5; }, &failures)[0],
              Each(0));
  EXPECT_EQ(played(adapter, test_signal(1, 60), [] { return 6; }), delayed(test_signal(1, 60), 6, 2));
}

TEST(BlockAdapter, AModelOfAnyLengthHasNoLatencyAndLongBlocksAreSplit) {
  const Signal signal = test_signal(2, 30000);
  for (const int64_t most : {int64_t{1}, int64_t{7}, kInt64Max}) {
    BlockAdapter adapter(any_length_doubler({1, most}), {.input_time_axis = -1});
    EXPECT_EQ(adapter.latency(), 0);
    EXPECT_EQ(played(adapter, signal, random_sizes(12000)), delayed(signal, 0, 2));
  }
}

TEST(BlockAdapter, AFrameIsTheLeastLengthUnlessItIsGiven) {
  const Signal signal = test_signal(2, 200);
  for (const size_t frame : {0, 20}) {
    BlockAdapter adapter(any_length_doubler({10, 50}), {.frame = frame});
    EXPECT_EQ(played(adapter, signal, random_sizes(30)), delayed(signal, frame == 0 ? 9 : 19, 2));
  }
}

TEST(BlockAdapter, ContextRepeatsEarlierSamples) {
  const Signal signal = test_signal(1, 300);
  for (const Range lengths : {Range{14, 14}, Range{11, 40}}) {
    Model model;
    const Size length = model.dimension("length", lengths);
    model.output(slice(model.input("x", {length}), 0, 0, length - 10));
    BlockAdapter adapter(model.compile(), {.context = 10});
    EXPECT_EQ(adapter.latency(), lengths.min - 11);
    for (int round = 0; round < 2; ++round) {
      EXPECT_EQ(played(adapter, signal, random_sizes(50)), delayed(signal, adapter.latency() + 10));
      ASSERT_TRUE(adapter.reset());
    }
  }
  BlockAdapter uncropped(doubler({14}), {.context = 10});
  EXPECT_EQ(played(uncropped, signal, random_sizes(50)), delayed(signal, 3, 2));
}

TEST(BlockAdapter, KnobsHoldFromTheNextFrameAndOutliveAReset) {
  BlockAdapter adapter = knob_adapter();
  const auto ones = [&](size_t count) {
    return played(adapter, {std::vector(count, 1.0F)}, random_sizes(3))[0];
  };
  ferrule_tensor calls{};
  EXPECT_EQ(ones(6), (std::vector<float>{0, 0, 0, 1, 1, 1}));
  ASSERT_TRUE(choose(adapter, 1));
  EXPECT_EQ(ones(3), (std::vector<float>{1, 10, 10}));
  ASSERT_TRUE(adapter.output(0, calls));
  EXPECT_EQ(values_of(calls), std::vector{2.0});

  ASSERT_TRUE(adapter.reset());
  EXPECT_EQ(ones(4), (std::vector<float>{0, 0, 0, 10}));
  ASSERT_TRUE(adapter.output(0, calls));
  EXPECT_EQ(values_of(calls), std::vector{1.0});

  EXPECT_FALSE(adapter.set_input(0, view_of(floats({1}))));
  EXPECT_FALSE(adapter.set_input(0, view_of(integers({1, 1}))));
  EXPECT_FALSE(adapter.set_input(1, view_of(floats({1, 1, 1, 1}))));
  EXPECT_FALSE(adapter.set_input(2, view_of(integers({1}))));
}

TEST(BlockAdapter, AListenerSeesEveryCallOfAModelWithNoAudioOutput) {
  std::vector<double> seen;
  const auto listen = [](void* context, ferrule_instance* instance) {
    ferrule_tensor calls{};
    ASSERT_EQ(ferrule_instance_output(instance, 0, &calls, nullptr), FERRULE_OK);
    static_cast<std::vector<double>*>(context)->push_back(values_of(calls)[0]);
  };
  BlockAdapter adapter =
      knob_adapter({.output = FERRULE_NO_AUDIO_OUTPUT, .listener = listen, .listener_context = &seen});
  const Signal signal = test_signal(1, 15);
  const float* input = signal[0].data();
  EXPECT_TRUE(adapter.process(&input, nullptr, 15));
  EXPECT_TRUE(adapter.process(nullptr, nullptr, 0));
  EXPECT_FALSE(adapter.process(nullptr, nullptr, 1));
  EXPECT_EQ(seen, (std::vector<double>{1, 2, 3}));
}

TEST(BlockAdapter, AFailedFrameIsSilentAndLaterOnesKeepTheirPlace) {
  BlockAdapter adapter = knob_adapter();
  const auto whole = [] { return 100; };
  int failures = 0;
  EXPECT_EQ(played(adapter, {{1, 2, 3, 4, 5}}, whole)[0], (std::vector<float>{0, 0, 0, 1, 2}));
  ASSERT_TRUE(choose(adapter, 7));
  EXPECT_THAT(played(adapter, {{6, 7, 8, 9}}, whole, &failures)[0], Each(0));
  EXPECT_EQ(failures, 1);
  ASSERT_TRUE(choose(adapter, 0));
  EXPECT_EQ(played(adapter, {{10, 11, 12, 13}}, whole)[0], (std::vector<float>{0, 0, 9, 10}));
}

TEST(BlockAdapter, SaysWhyAModelDoesNotFit) {
  const auto refusal = [](const Program& program, const Options& options) {
    return error_of([&] { const BlockAdapter adapter(program, options); });
  };
  const Program stereo = doubler({2, 16});
  EXPECT_THAT(refusal(stereo, {.channels = 1}), HasSubstr("takes 2 channels, but the audio has 1"));
  EXPECT_THAT(refusal(stereo, {.channels = SIZE_MAX}), HasSubstr("takes 2 channels"));
  EXPECT_THAT(refusal(stereo, {.frame = 8}), HasSubstr("takes 16 samples, not 8"));
  EXPECT_THAT(refusal(stereo, {.context = SIZE_MAX}), HasSubstr("takes 16 samples"));
  EXPECT_THAT(refusal(stereo, {.input_time_axis = -3}), HasSubstr("from -2 to -1"));
  EXPECT_THAT(refusal(stereo, {.output_time_axis = -2}), HasSubstr("not the audio for 16"));
  EXPECT_THAT(refusal(stereo, {.input = 1}), HasSubstr("input 1"));
  EXPECT_THAT(refusal(stereo, {.output = 1}), HasSubstr("output 1"));
  EXPECT_THAT(refusal(doubler({}), {}), HasSubstr("no axis for time"));
  EXPECT_THAT(refusal(any_length_doubler({1, kInt64Max}), {.frame = SIZE_MAX}), HasSubstr("too many"));
  EXPECT_THAT(refusal(knob_program(), {}), HasSubstr("audio is float32"));
  EXPECT_THAT(refusal(knob_program(), {.input = 1}), HasSubstr("\"choice\" needs a value"));
}

/// Streamed by hand: it passes samples on in bursts of `burst`, and always holds `ahead` more back.
Program bursty_program(int64_t burst, int64_t ahead, bool keeps_rate = true) {
  Model model;
  const Value x = model.input("x", {model.dimension("length", {0, 20})});
  const Value held = model.input("held", {model.dimension("held", {0, burst + ahead})});
  const Value all = concat({held, x}, 0);
  const Size ready = floor_div(max(all.extent(0) - ahead, 0), burst) * burst;
  model.state(held, slice(all, 0, ready, all.extent(0) - ready));
  const Value result = slice(all, 0, 0, ready);
  model.output(keeps_rate ? result : concat({result, result}, 0));
  model.graph.input_timing["x"] = {};
  model.graph.output_timing[model.graph.output_names.back()] = {};
  return model.compile();
}

TEST(BlockAdapter, AStreamedModelThatReturnsBurstsGetsTheLeastLatency) {
  for (const auto& [burst, ahead] : {std::pair(1, 0), {1, 5}, {6, 0}, {6, 4}, {32, 45}}) {
    const Program program = bursty_program(burst, ahead);
    for (const int block : {1, 3, 4, 48}) {
      int most_held = 0;
      for (int taken = block * ahead; taken <= block * (ahead + burst); taken += block)
        most_held = std::max(most_held, ahead + (taken - ahead) % burst);
      BlockAdapter adapter(program, {.block_multiple = static_cast<size_t>(block)});
      EXPECT_EQ(adapter.latency(), most_held) << burst << ' ' << ahead << ' ' << block;
      const Signal signal = test_signal(1, 960);
      EXPECT_EQ(played(adapter, signal, random_sizes(3, block)), delayed(signal, adapter.latency()));
    }
    BlockAdapter framed(program, {.frame = 5});
    EXPECT_EQ(played(framed, test_signal(1, 960), random_sizes(30)),
              delayed(test_signal(1, 960), framed.latency()));
  }
  EXPECT_THAT(error_of([] { const BlockAdapter adapter(bursty_program(4, 0, false)); }),
              HasSubstr("input's rate"));
}

TEST(BlockAdapter, KeepsTheRealTimePromise) {
  BlockAdapter adapters[] = {knob_adapter(), BlockAdapter(doubler({16, 2})),
                             BlockAdapter(any_length_doubler({1, 64})), BlockAdapter(bursty_program(6, 4))};
  Signal signal = test_signal(2, 300);
  float* const channels[] = {signal[0].data(), signal[1].data()};
  const Tensor choices[] = {integers({1}), integers({7})};
  const ferrule_tensor good = view_of(choices[0]);
  const ferrule_tensor bad = view_of(choices[1]);
  bool is_as_expected = true;
  const auto callbacks = [&] {
    ferrule_status status;
    for (BlockAdapter& adapter : adapters) {
      for (const size_t samples : {1, 0, 300, 17, 64})
        is_as_expected &= adapter.process(channels, channels, samples, &status);
      ferrule_tensor output;
      is_as_expected &= adapter.is_real_time() && adapter.output(0, output) && adapter.reset() &&
                        !adapter.process(nullptr, channels, 5, &status) &&
                        !adapter.set_input(9, good, &status);
    }
    BlockAdapter& knobs = adapters[0];
    is_as_expected &= knobs.set_input(0, bad) && !knobs.process(channels, channels, 8, &status) &&
                      knobs.set_input(0, good) && knobs.process(channels, channels, 8, &status);
  };
  EXPECT_EQ(count_hazards(callbacks), Hazards{});
  EXPECT_TRUE(is_as_expected);
}

}  // namespace
}  // namespace ferrule::test::adapter
