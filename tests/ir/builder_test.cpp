#include "ir/print.h"
#include "ir/verify.h"
#include "passes/rewriter.h"
#include "support/graphs.h"

namespace ferrule::test {
namespace {

using namespace ir;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Builder, FoldsShapeArithmeticAndConstantsAndReusesNodes) {
  Model model;
  const Value x = model.input("x", {model.dimension("n"), 6});
  const Value halved = shape_of(x) * 2 / model.builder().constant(integers({1, 4}));
  const Value y = reshape(x, to_sizes(halved));
  model.output(abs(y) * sqrt(model.builder().scalar(16, DType::kFloat32)) + abs(y));
  passes::remove_dead_nodes(model.finish());
  EXPECT_EQ(to_string(model.graph),
            "forward(%0: float32[n, 6]) {\n"
            "  %1: float32[2*n, 3] = reshape(%0) [2*n, 3]\n"
            "  %2: float32[2*n, 3] = unary(%1) abs\n"
            "  %3: float32[2*n, 3] = binary(%2, float32[]{4}) mul\n"
            "  %4: float32[2*n, 3] = binary(%3, %2) add\n"
            "  return %4\n"
            "}\n");
}

TEST(Builder, LeavesWeightsAsViewsAndNeverGreatlyEnlargesOne) {
  Model model;
  const Value weights = model.noise({600, 600});
  EXPECT_EQ(transpose(weights, {1, 0}).constant()->data(), weights.constant()->data());
  EXPECT_EQ((model.noise({600, 1}) * model.noise({1, 600})).constant(), nullptr);
  EXPECT_EQ(cast(model.noise({600, 600}, DType::kInt8), DType::kFloat32).constant(), nullptr);
}

TEST(Verifier, FindsAValueUsedBeforeItIsMade) {
  Model model;
  model.output(abs(-model.input("x", {2})));
  EXPECT_EQ(error_of([&] { verify(model.finish(), "building"); }), "");
  std::ranges::reverse(model.graph.body.nodes);
  EXPECT_THAT(error_of([&] { verify(model.graph, "a pass"); }),
              HasSubstr("after a pass: a value is used where"));
}

TEST(AxisMap, TellsHowAxesPassThroughAnOperator) {
  using Kind = AxisLink::Kind;
  const auto links_of = [](Value y) {
    std::vector<std::tuple<int, int, Kind>> links;
    for (const AxisLink& link : y.node()->op->axes(*y.node())) {
      if (link.input == 0) links.emplace_back(link.input_axis, link.output_axis, link.kind);
    }
    std::ranges::sort(links);
    return links;
  };
  Model model;
  const Size time = model.dimension("time");
  const Value x = model.input("x", {2, 6, time});
  Conv attributes;
  attributes.windows = {{3, 2}};
  EXPECT_THAT(links_of(conv(x, model.noise({4, 6, 3}), {}, attributes)),
              ElementsAre(std::tuple(0, 0, Kind::kKept), std::tuple(1, -1, Kind::kReduced),
                          std::tuple(2, 2, Kind::kWindowed)));
  EXPECT_THAT(links_of(reshape(x, {12, time})),
              ElementsAre(std::tuple(0, 0, Kind::kMerged), std::tuple(1, 0, Kind::kMerged),
                          std::tuple(2, 1, Kind::kKept)));
  EXPECT_THAT(links_of(softmax(x, 1)),
              ElementsAre(std::tuple(0, 0, Kind::kKept), std::tuple(2, 2, Kind::kKept)));
}

TEST(If, TakesTheSizeOfTheBranchThatRuns) {
  Model model;
  const Value x = model.input("x", {model.dimension("n")});
  const Value is_positive = reduce(ReduceKind::kSum, x, {0}) > 0;
  model.output(-conditional(
      is_positive,
      [&] {
        return Values{concat({x, x * 2}, 0)};
      },
      [&] { return Values{slice(x, 0, 0, 1)}; })[0]);
  Instance instance(model.compile());
  EXPECT_THAT(call(instance, {floats({-5, 1})}), ElementsAre(5));
  EXPECT_THAT(call(instance, {floats({5, 1})}), ElementsAre(-5, -1, -10, -2));
  EXPECT_THAT(call(instance, {floats({-7, 1, 1})}), ElementsAre(7));
}

TEST(If, ABranchThatCannotBeTypedFailsOnlyWhenTaken) {
  Model model;
  const Value x = model.input("x", {2});
  model.output(conditional(
      pick(x, 0, 0) > 0, [&] { return Values{-x}; }, [&] { return Values{x + model.noise({3})}; })[0]);
  Instance instance(model.compile());
  EXPECT_THAT(error_of([&] {
                call(instance, {floats({-1, 2})});
              }),
              HasSubstr("[2] and [3] do not broadcast"));
  EXPECT_THAT(call(instance, {floats({1, 2})}), ElementsAre(-1, -2));
}

TEST(Loop, CarriesValuesThatSwapAndGrow) {
  Model model;
  const Value limit = model.input("limit", {1});
  const Value one = model.builder().constant(floats({1}));
  const Values last =
      loop({one < limit, one * 0, one, slice(one, 0, 0, 0)}, [&](const Values& now) -> Values {
        const Value next = now[1] + now[2];
        return {next < limit, now[2], next, concat({now[3], now[2]}, 0)};
      });
  model.output(last[3]);
  Instance instance(model.compile());
  EXPECT_THAT(call(instance, {floats({30})}), ElementsAre(1, 1, 2, 3, 5, 8, 13, 21));
  EXPECT_THAT(call(instance, {floats({0})}), ElementsAre());
  EXPECT_THAT(call(instance, {floats({3})}), ElementsAre(1, 1, 2));
}

}  // namespace
}  // namespace ferrule::test
