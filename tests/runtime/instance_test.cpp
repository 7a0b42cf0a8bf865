#include <cstring>
#include <thread>

#include "support/graphs.h"

namespace ferrule::test {
namespace {

using namespace ir;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Outputs: x reversed, times two; and table[index] plus the sum of all earlier calls' x.
Program lookup_program() {
  Model model;
  const Size n = model.dimension("n", {1, 4});
  const Value x = model.input("x", {n});
  const Value index = model.input("index", {1}, DType::kInt64);
  const Value total = model.input("total", {1});
  model.state(total, total + reduce(ReduceKind::kSum, x, {0}));
  model.output(slice(x, 0, n - 1, n, -1) * 2);
  model.builder().set_origin(std::make_shared<Origin>(Origin{"lookup", "Gather"}));
  model.output(gather(model.builder().constant(floats({100, 200})), index, 0) + total);
  return model.compile();
}

TEST(Instance, BadInputIsNamedAndLeavesTheStateAlone) {
  Instance instance(lookup_program());
  EXPECT_THAT(call(instance, {floats({1, 2}), integers({0})}), ElementsAre(4, 2, 100));
  const std::pair<std::vector<Tensor>, const char*> cases[] = {
      {{floats({1})}, R"(takes 2 inputs, but got 1: it takes "x", "index")"},
      {{integers({1}), integers({0})}, R"(input "x" must be float32, but is int64)"},
      {{noise({1, 2}), integers({0})}, R"(input "x" has shape 1x2, but must have n)"},
      {{noise({5}), integers({0})}, "the upper bound of n is 4"},
      {{noise({0}), integers({0})}, "the lower bound of n is 1"},
      {{noise({3}), integers({2})}, R"(node "lookup" (Gather): index 2)"}};
  for (const auto& bad : cases) {
    EXPECT_THAT(error_of([&] { call(instance, bad.first); }), HasSubstr(bad.second));
    EXPECT_THAT(values_of(instance.state(0)), ElementsAre(3));
    EXPECT_THAT(error_of([&] { instance.output(0); }), HasSubstr("no outputs"));
  }
  EXPECT_THAT(call(instance, {floats({5}), integers({-1})}), ElementsAre(10, 203));
}

TEST(Instance, StateCanBeReadSetAndReset) {
  Instance instance(lookup_program());
  EXPECT_THAT(values_of(instance.state(0)), ElementsAre(0));
  instance.set_state(0, view_of(floats({7})));
  EXPECT_THAT(error_of([&] {
                instance.set_state(0, view_of(floats({1, 2})));
              }),
              HasSubstr(R"(state "total" has shape 2)"));
  EXPECT_THAT(call(instance, {floats({1}), integers({0})}), ElementsAre(2, 107));
  instance.reset();
  EXPECT_THAT(call(instance, {floats({1}), integers({0})}), ElementsAre(2, 100));
}

TEST(Instance, AStateThatGrowsStartsEmptyAndStopsAtItsBound) {
  Model model;
  const Value x = model.input("x", {1});
  const Value cache = model.input("cache", {model.dimension("length", {0, 2})});
  model.state(cache, concat({cache, x}, 0));
  model.output(cache);
  Instance instance(model.compile());
  EXPECT_THAT(call(instance, {floats({1})}), ElementsAre());
  EXPECT_THAT(call(instance, {floats({2})}), ElementsAre(1));
  EXPECT_THAT(call(instance, {floats({3})}), ElementsAre(1, 2));
  EXPECT_THAT(error_of([&] { call(instance, {floats({4})}); }),
              HasSubstr("upper bound of length is 2; reset the state"));
}

TEST(Instance, TakesStridedAndUnalignedArrays) {
  Instance instance(lookup_program());
  alignas(4) char bytes[32] = {};
  for (int i = 0; i < 3; ++i) {
    const auto value = static_cast<float>(i + 1);
    std::memcpy(bytes + 1 + 5 * static_cast<ptrdiff_t>(i), &value, sizeof(value));
  }
  const int64_t shape[] = {3};
  const int64_t backwards[] = {-5};
  const Tensor index = integers({0});
  const ferrule_tensor inputs[] = {{bytes + 11, FERRULE_FLOAT32, 1, shape, backwards}, view_of(index)};
  const ferrule_buffer buffers[] = {{bytes + 17, 12}, {}};
  instance.run(inputs, buffers);
  EXPECT_EQ(instance.output(0).data, bytes + 17);
  EXPECT_THAT(values_of(instance.output(0)), ElementsAre(2, 4, 6));
}

TEST(Instance, AnOutputMayOverwriteAnInputOrBeTheNextOne) {
  Instance instance(lookup_program());
  float samples[] = {1, 2, 3};
  const int64_t shape[] = {3};
  const Tensor index = integers({0});
  ferrule_tensor inputs[] = {view(samples, shape), view_of(index)};
  const ferrule_buffer buffers[] = {{samples, sizeof(samples)}, {}};
  instance.run(inputs, buffers);
  EXPECT_THAT(samples, ElementsAre(6, 4, 2));
  instance.run(inputs);
  inputs[0] = instance.output(0);
  instance.run(inputs);
  EXPECT_THAT(values_of(instance.output(0)), ElementsAre(24, 16, 8));

  const ferrule_buffer too_short[] = {{samples, 8}, {}};
  inputs[0] = view(samples, shape);
  EXPECT_THAT(error_of([&] { instance.run(inputs, too_short); }),
              HasSubstr("takes 12 bytes, but its buffer has 8"));
}

TEST(Instance, ASecondThreadGetsAnError) {
  struct Intrusion {
    Instance instance{lookup_program()};
    std::string error;
  } intrusion;
  const auto intrude = [](void* context, const ferrule_step_event* /*event*/) {
    auto& self = *static_cast<Intrusion*>(context);
    std::thread([&] { self.error = error_of([&] { self.instance.reset(); }); }).join();
  };
  intrusion.instance.observe(intrude, &intrusion);
  EXPECT_THAT(call(intrusion.instance, {floats({1}), integers({1})}), ElementsAre(2, 200));
  EXPECT_THAT(intrusion.error, HasSubstr("in use by another thread"));
}

TEST(Instance, ThreadsShareAProgramAndAPool) {
  Model model;
  model.output(matmul(model.input("x", {64, 128}), model.noise({128, 128})));
  const Program program = model.compile();
  const std::vector<Tensor> inputs{noise({64, 128})};
  Instance alone(program);
  const std::vector<double> expected = call(alone, inputs);
  const auto pool = make_thread_pool(2);
  const auto work = [&] {
    Instance instance(program, {.pool = pool});
    for (int i = 0; i < 20; ++i) EXPECT_EQ(call(instance, inputs), expected);
  };
  const std::jthread threads[] = {std::jthread(work), std::jthread(work), std::jthread(work)};
}

}  // namespace
}  // namespace ferrule::test
