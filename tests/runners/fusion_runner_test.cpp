#include <cstdlib>

#include "runners/requests.h"

namespace ferrule::test {
namespace {

OnnxModel unary_model(const std::string& method, const std::string& op, const std::string& input = "X") {
  OnnxModel model(method);
  model.output("O", model.node(op, {model.input(input, {1})}));
  return model;
}

Array minus_four(const std::string& name) { return array_of<float>(name, {1}, {-4}); }
Array index_of(int32_t model) { return array_of<int32_t>("index", {1}, {model}); }

/// Such as "O=4", or the error.
std::string outcome(Runner& runner, const Feeds& feeds, const RequestOptions& options = {}) {
  try {
    const Outputs outputs = runner.run(feeds.inputs(), options);
    return outputs[0].name + "=" + ::testing::PrintToString(floats_of(outputs[0])[0]);
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(FusionRunner, PicksByIndexInputOrName) {
  FusionRunner runner(OnnxModel::compile_all({unary_model("abs", "Abs"), unary_model("sign", "Sign")}));
  EXPECT_EQ(outcome(runner, {minus_four("X")}, {.index = 1}), "O=-1");
  EXPECT_EQ(outcome(runner, {minus_four("")}, {.index = 0}), "O=4");
  EXPECT_EQ(outcome(runner, {index_of(1), minus_four("X")}), "O=-1");
  EXPECT_EQ(outcome(runner, {minus_four("graph0/X")}), "graph0/O=4");
  EXPECT_EQ(outcome(runner, {minus_four("sign/X"), index_of(1)}, {.index = 1}), "sign/O=-1");
  EXPECT_EQ(outcome(runner, {minus_four("X")}, {.sequence = runner.new_sequence(1)}), "O=-1");

  EXPECT_THAT(outcome(runner, {minus_four("X")}), HasSubstr("picks none of the 2 models"));
  EXPECT_THAT(outcome(runner, {minus_four("X")}, {.index = 2}), HasSubstr("there is no model 2"));
  EXPECT_THAT(outcome(runner, {minus_four("X"), index_of(2)}), HasSubstr("there is no model 2"));
  EXPECT_THAT(outcome(runner, {minus_four("X"), index_of(-1)}), HasSubstr("negative"));
  EXPECT_THAT(outcome(runner, {minus_four("X"), minus_four("index")}), HasSubstr("one integer"));
  EXPECT_THAT(outcome(runner, {minus_four("graph1/Y")}), HasSubstr("there is no input \"Y\""));
  EXPECT_THAT(outcome(runner, {minus_four("graph1/X")}, {.index = 0}),
              HasSubstr("model 0 by its index, but for model 1"));
  EXPECT_THAT(outcome(runner, {minus_four("graph1/X"), minus_four("abs/X")}), HasSubstr("but for model 0"));
  EXPECT_THAT(outcome(runner, {minus_four("X")}, {.index = 0, .sequence = runner.new_sequence(1)}),
              HasSubstr("by its sequence"));
}

TEST(FusionRunner, LeavesAModelItsOwnNames) {
  FusionRunner runner(
      OnnxModel::compile_all({unary_model("abs", "Abs", "index"), unary_model("sign", "Sign", "abs/X")}));
  EXPECT_EQ(outcome(runner, {minus_four("index")}, {.index = 0}), "O=4");
  EXPECT_EQ(outcome(runner, {minus_four("abs/index"), index_of(0)}), "abs/O=4");
  EXPECT_THAT(outcome(runner, {index_of(0)}), HasSubstr("of its own"));
  EXPECT_EQ(outcome(runner, {minus_four("abs/X")}, {.index = 1}), "O=-1");
  EXPECT_EQ(outcome(runner, {minus_four("abs/X"), index_of(1)}), "O=-1");
  EXPECT_EQ(outcome(runner, {minus_four("graph1/abs/X")}), "graph1/O=-1");
}

TEST(FusionRunner, StoresEqualWeightsOnceAndHasOneArena) {
  constexpr size_t kLarge = 256 * 256 * sizeof(float);
  std::vector<OnnxModel> models;
  for (const char* op : {"Tanh", "Sigmoid", "Relu"}) {
    OnnxModel& model = models.emplace_back(op);
    model.output(
        "O",
        model.node(op, {model.node("MatMul", {model.input("X", {1024, 256}), model.weights({256, 256})})}));
  }
  size_t live_bytes = 0;
  const ferrule_allocator counting{[](void* live, size_t bytes, size_t alignment) {
                                     *static_cast<size_t*>(live) += bytes;
                                     return std::aligned_alloc(alignment,
                                                               (bytes / alignment + 1) * alignment);
                                   },
                                   [](void* live, void* memory, size_t bytes) {
                                     *static_cast<size_t*>(live) -= bytes;
                                     std::free(memory);
                                   },
                                   &live_bytes};
  const ferrule_load_options options{.struct_size = sizeof(options), .allocator = &counting};
  const Program program = OnnxModel::compile_all(models, {}, &options);
  EXPECT_LT(program.bytes().size(), kLarge * 3 / 2);

  const size_t one_arena = Instance(program).arena_bytes();
  const size_t before = live_bytes;
  FusionRunner runner(program);
  const Feeds feeds{noise("X", {1024, 256})};
  for (size_t i = 0; i < models.size(); ++i)
    EXPECT_TRUE(agree(runner.run(feeds.inputs(), {.index = i}), run_alone(program, feeds, i)));
  EXPECT_GE(live_bytes - before, one_arena);
  EXPECT_LT(live_bytes - before, one_arena * 3 / 2);
}

}  // namespace
}  // namespace ferrule::test
