#include "ferrule/compiler.hpp"
#include "support/graphs.h"

namespace ferrule::test {
namespace {

using namespace ir;

TEST(Metadata, IsListedInOrderAndThenEnds) {
  Model model;
  model.output(-model.input("x", {2}));
  model.graph.origin = {{"producer_name", "a maker"}};
  model.graph.metadata = {{"rate", "16000"}, {"labels", ""}};
  const Program program = model.compile();

  decltype(Graph::metadata) found;
  const char* key = nullptr;
  const char* value = nullptr;
  while (ferrule_program_metadata(program.get(), 0, found.size(), &key, &value) != 0)
    found.emplace_back(key, value);
  EXPECT_EQ(found, model.graph.metadata);
  EXPECT_EQ(ferrule_program_metadata(program.get(), 1, 0, &key, &value), 0);
}

size_t steps_with_rewrites(size_t limit) {
  Model model;
  const Value other = model.input("other", {4, 8});
  model.output(matmul(model.input("x", {4, 8}), model.noise({8, 8})) + model.noise({8}));
  model.output(-(other * other + other));
  Draft draft;
  add_method(model.finish(), {{}, true, limit}, draft);
  return draft.methods.front()->steps.size();
}

TEST(RewriteLimit, EndsWithTheEpiloguesAndThenTheChains) {
  const std::vector<std::string> names = rewrite_names();
  EXPECT_THAT(std::vector(names.end() - 3, names.end()),
              ::testing::ElementsAre("fuse_epilogues", "chain_convolutions", "fuse_chains"));
  EXPECT_EQ(steps_with_rewrites(0), 5U);
  EXPECT_EQ(steps_with_rewrites(names.size() - 3), 5U);
  EXPECT_EQ(steps_with_rewrites(names.size() - 1), 4U);
  EXPECT_EQ(steps_with_rewrites(names.size()), 2U);
}

TEST(Progress, RisesWithinEachStage) {
  Model model;
  model.output(-model.input("x", {2}));
  std::vector<std::string> stages;
  double last = 0;
  GraphOptions options;
  options.on_progress = [&](std::string_view stage, double done) {
    if (stages.empty() || stages.back() != stage) {
      stages.emplace_back(stage);
      last = 0;
    }
    EXPECT_TRUE(last <= done && done <= 1) << stage << ' ' << done;
    last = done;
  };
  model.compile(options);
  EXPECT_THAT(stages, ::testing::ElementsAre("optimising", "lowering"));
  EXPECT_EQ(last, 1);
}

}  // namespace
}  // namespace ferrule::test
