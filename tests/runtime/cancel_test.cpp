#include <thread>

#include "support/graphs.h"

namespace ferrule::test {
namespace {

using ::testing::HasSubstr;

/// Says yes from the given question on, and notes who asks.
struct Stopper {
  static int ask(void* context) {
    auto& self = *static_cast<Stopper*>(context);
    EXPECT_EQ(std::this_thread::get_id(), self.caller);
    return ++self.questions >= self.stops_at ? 1 : 0;
  }

  int stops_at = INT32_MAX;
  int questions = 0;
  std::thread::id caller = std::this_thread::get_id();
};

/// One long step of the kind that `build` makes of x, and a state that counts the calls.
Program one_long_step(const ir::Shape& shape, const std::function<ir::Value(Model&, ir::Value)>& build) {
  Model model;
  const ir::Value x = model.input("x", shape);
  const ir::Value calls = model.input("calls", {1});
  model.state(calls, calls + 1);
  model.output(build(model, x));
  return model.compile();
}

void expect_to_stop_anywhere(const Program& program, const std::vector<int64_t>& shape) {
  const std::vector<ir::Tensor> inputs{noise(shape)};
  for (const size_t threads : {1, 2}) {
    Stopper stopper;
    Instance instance(program, {.threads = threads, .should_stop = Stopper::ask, .stop_context = &stopper});
    const std::vector<double> expected = call(instance, inputs);
    // With more threads, the caller's own share varies.
    const int questions = threads == 1 ? stopper.questions : 1;
    if (threads == 1) {
      EXPECT_GT(questions, 4);
    }
    for (const int stops_at : {1, (questions + 1) / 2, std::max(questions - 2, 1)}) {
      stopper = {stops_at};
      EXPECT_THAT(error_of([&] { call(instance, inputs); }), HasSubstr("cancelled"));
      EXPECT_EQ(stopper.questions, stops_at);
    }
    EXPECT_EQ(values_of(instance.state(0)), std::vector{1.0});
    stopper = {};
    EXPECT_EQ(call(instance, inputs), expected);
  }
}

TEST(Cancel, WithinAProduct) {
  const auto square = [](Model&, ir::Value x) { return matmul(transpose(x, {1, 0}), x); };
  expect_to_stop_anywhere(one_long_step({64, 1024}, square), {64, 1024});
  const auto dense = [](Model& model, ir::Value x) { return matmul(x, model.noise({512, 8192})); };
  expect_to_stop_anywhere(one_long_step({16, 512}, dense), {16, 512});
}

TEST(Cancel, WithinAttention) {
  const auto attend = [](Model&, ir::Value x) { return attention(x, x, x, {}, 0.25F); };
  expect_to_stop_anywhere(one_long_step({1, 2, 600, 64}, attend), {1, 2, 600, 64});
}

TEST(Cancel, WithinAConvolution) {
  const auto convolve = [](Model& model, ir::Value x) {
    ir::Conv op;
    op.windows = {{101, 2, 1, 50, 50}};
    return conv(x, model.noise({16, 1, 101}), {}, op);
  };
  expect_to_stop_anywhere(one_long_step({1, 1, 40'000}, convolve), {1, 1, 40'000});
}

TEST(Cancel, WithinARecurrentLayer) {
  const auto recur = [](Model& model, ir::Value x) {
    ir::Recurrent gru;
    gru.cell = CellKind::kGru;
    gru.activations = {{UnaryKind::kSigmoid}, {UnaryKind::kTanh}};
    return recurrent({x, model.noise({1, 48, 16}), model.noise({1, 48, 16})}, gru)[0];
  };
  expect_to_stop_anywhere(one_long_step({10'000, 1, 16}, recur), {10'000, 1, 16});
}

TEST(Cancel, FromAnotherThreadEndsOnlyTheCallThatIsRunning) {
  const Program program = one_long_step({4}, [](Model&, ir::Value x) { return x; });
  Instance quick(program);
  EXPECT_FALSE(quick.cancel());
  EXPECT_EQ(call(quick, {floats({1, 2, 3, 4})}).size(), 4);

  Instance* running = nullptr;
  const auto cancel_elsewhere = [](void* context) {
    std::thread([&] { EXPECT_TRUE((*static_cast<Instance**>(context))->cancel()); }).join();
    return 0;
  };
  Instance instance(one_long_step({300'000}, [](Model&, ir::Value x) { return exp(x); }),
                    {.should_stop = cancel_elsewhere, .stop_context = &running});
  running = &instance;
  const ir::Tensor x = noise({300'000});
  const ferrule_tensor input = view_of(x);
  EXPECT_EQ(ferrule_instance_run(instance.get(), &input, 1, nullptr, 0, nullptr), FERRULE_CANCELLED);
  EXPECT_FALSE(instance.cancel());
}

}  // namespace
}  // namespace ferrule::test
