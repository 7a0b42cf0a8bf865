#include "partition/partition.h"

#include <random>

#include "ir/ops/selection.h"
#include "support/inner_backend.h"

namespace ferrule::test {
namespace {

using namespace ir;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::shared_ptr<InnerCompiler> backend_of(const char* name, InnerCompiler::Kinds kinds,
                                          TransferCost cost = {}) {
  auto backend = std::make_shared<InnerCompiler>(name, std::move(kinds));
  backend->cost = cost;
  return backend;
}

/// As "name subgraphs/nodes", and then each reason for a refusal.
std::vector<std::string> outcome(Model& model, const Placement& placement) {
  std::vector<std::string> lines;
  for (const BackendReport& report : partition(model.finish(), placement, evaluate_constants)) {
    lines.push_back(fmt::format("{} {}/{}", report.name, report.subgraphs, report.nodes));
    for (const BackendReport::Refusal& refusal : report.refusals)
      lines.push_back(refusal.origin.name + ": " + refusal.reason);
  }
  return lines;
}

void name_next(Model& model, const char* name, const char* op) {
  model.builder().set_origin(std::make_shared<Origin>(Origin{name, op}));
}

/// A large product, a sigmoid, and a small one.
void build_two_layers(Model& model) {
  name_next(model, "/net/large", "Gemm");
  Value x = model.input("x", {64, 64});
  x = matmul(x, model.noise({64, 64}));
  name_next(model, "/net/gate", "Sigmoid");
  x = unary(x, UnaryKind::kSigmoid);
  name_next(model, "/head/small", "Gemm");
  model.output(matmul(x, model.noise({64, 1})));
}

std::vector<std::string> two_layers_on(const Placement& placement) {
  Model model;
  build_two_layers(model);
  return outcome(model, placement);
}

constexpr TransferCost kCostly{.flops_per_call = 100'000, .flops_per_byte = 1};

TEST(Partition, LeavesAFragmentThatCannotPayForItsTransfer) {
  EXPECT_THAT(two_layers_on({{backend_of("a", {"matmul"}, kCostly)}}),
              ElementsAre("a 1/1", "/net/gate: it is not on the list", HasSubstr("/head/small: its part"),
                          "cpu 1/2"));
}

TEST(Partition, OffersThatFragmentToTheNextBackend) {
  EXPECT_THAT(two_layers_on({{backend_of("a", {"matmul"}, kCostly), backend_of("b", {"matmul"})}}),
              ElementsAre("a 1/1", HasSubstr("/net/gate"), HasSubstr("/head/small"), "b 1/1",
                          HasSubstr("/net/gate"), "cpu 1/1"));
}

TEST(Partition, ABackendThatSupportsTheWholeModelTakesItHoweverSmall) {
  EXPECT_THAT(two_layers_on({{backend_of("a", {"matmul", "sigmoid"}, {1e12, 1e6})}}),
              ElementsAre("a 1/3", "cpu 0/0"));
}

TEST(Partition, PinsGoByNameOrOperatorAndTheLastDecides) {
  const auto backend = backend_of("a", {"matmul"}, {1e12, 1e6});
  EXPECT_THAT(two_layers_on({.pins = {{"Gemm", backend}}}), ElementsAre("a 2/2", "cpu 1/1"));
  EXPECT_THAT(two_layers_on({.pins = {{"Ge?m", backend}, {"/n*/*e", nullptr}}}),
              ElementsAre("a 1/1", "cpu 1/2"));
  EXPECT_THAT(two_layers_on({{backend}, {{"*gate", nullptr}}}),
              ElementsAre("a 2/2", "/net/gate: --place puts it on cpu", "cpu 1/1"));
  EXPECT_THAT(
      error_of([&] {
        two_layers_on({.pins = {{"/net/*", backend}}});
      }),
      HasSubstr(R"(puts node "/net/gate" (Sigmoid) on a, which cannot take it: it is not on the list)"));
}

TEST(Partition, ASmallFragmentWaitsForTheSubgraphThatUsesIt) {
  Model model;
  const Value x = model.input("x", {64, 64});
  const Value first = matmul(x, model.noise({64, 64}));
  const Value side = unary(x, UnaryKind::kTanh);
  model.output(matmul(abs(first), side));
  EXPECT_THAT(outcome(model, {{backend_of("a", {"matmul", "tanh"}, kCostly)}}),
              ElementsAre("a 2/3", HasSubstr("list"), "cpu 1/1"));
}

TEST(Partition, DecomposesACompositeOnlyIfTheBackendTakesAllItsParts) {
  for (const bool takes_all : {true, false}) {
    Model model;
    model.output(softmax(model.input("x", {4, 8}), 1));
    InnerCompiler::Kinds kinds{"binary", "reduce", "reshape"};
    if (takes_all) kinds.insert("unary");
    EXPECT_EQ(outcome(model, {{backend_of("a", kinds)}}).back(), takes_all ? "cpu 0/0" : "cpu 1/1");
  }
}

/// A branch, a size that depends on data, and a state that grows.
void build_unruly(Model& model) {
  const Value x = model.input("x", {model.dimension("n")});
  const Value seen = model.input("seen", {model.dimension("past")});
  const Value all = concat({seen, x}, 0);
  model.output(gather(all, find_true(all > 0), 0));
  model.output(conditional(
      pick(x, 0, 0) > 0, [&] { return Values{exp(x)}; }, [&] { return Values{x + x}; })[0]);
  model.state(seen, all);
}

TEST(Partition, AWholeGraphGoesWithItsBranchesLateSizesAndGrowingState) {
  Model whole;
  Model plain;
  build_unruly(whole);
  build_unruly(plain);
  const InnerRuntime runtime;
  const auto backend = backend_of("inner", {});
  Instance delegated(runtime.compile(whole, {{backend}}));
  Instance reference(plain.compile());
  for (int i = 0; i < 6; ++i) {
    const std::vector<std::byte> saved = delegated.save_state();
    call(delegated, {noise({2})});
    delegated.restore_state(saved);
    EXPECT_EQ(call(delegated, {noise({1 + i}, i)}), call(reference, {noise({1 + i}, i)}));
    EXPECT_EQ(values_of(delegated.state(0)), values_of(reference.state(0)));
  }
  EXPECT_THAT(backend->states_taken, ElementsAre(1));
  EXPECT_EQ(runtime.calls, 12);
}

void build_tangle(Model& model, uint32_t seed) {
  std::mt19937 random(seed);
  const Size n = model.dimension("n");
  Values values{model.input("x", {n, 4})};
  const Value state = model.input("state", {1, 4});
  const auto any = [&] { return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 5)]; };
  for (int i = 0; i < 25; ++i) {
    const Value a = any();
    const Value b = any();
    const auto kind = random() % 8;
    values.push_back(kind == 0   ? unary(a, UnaryKind::kTanh)
                     : kind == 1 ? unary(a, UnaryKind::kSigmoid)
                     : kind == 2 ? a + b
                     : kind == 3 ? a * unary(b, UnaryKind::kTanh)
                     : kind == 4 ? matmul(a, model.noise({4, 4}))
                     : kind == 5 ? a + state
                     : kind == 6 ? softmax(a, 1)
                                 : conditional(
                                       reduce(ReduceKind::kSum, a, {0, 1}, false) > 0,
                                       [&] { return Values{-b}; }, [&] { return Values{abs(a)}; })[0]);
  }
  model.output(values.back());
  model.output(any());
  model.state(state, unary(reduce(ReduceKind::kSum, any(), {0}), UnaryKind::kTanh));
}

TEST(Partition, RandomGraphsSplitThreeWaysGiveTheSameResults) {
  const InnerRuntime first("a");
  const InnerRuntime second("b");
  for (uint32_t seed = 0; seed < 60; ++seed) {
    const TransferCost cost{static_cast<double>(seed % 3) * 2000, seed % 2 * 0.3};
    Model split;
    Model plain;
    build_tangle(split, seed);
    build_tangle(plain, seed);
    Instance delegated(
        first.compile(split,
                      {{backend_of("a", {"matmul", "add", "tanh"}, cost),
                        backend_of("b", {"binary", "reduce", "tanh", "exp", "reshape"}, cost)}},
                      &second));
    Instance reference(plain.compile());
    for (int i = 0; i < 3; ++i) {
      const std::vector<Tensor> inputs{noise({1 + i, 4}, i)};
      ASSERT_THAT(call(delegated, inputs),
                  ::testing::Pointwise(::testing::DoubleNear(1e-4), call(reference, inputs)))
          << "seed " << seed;
    }
  }
  EXPECT_GT(first.calls, 100);
  EXPECT_GT(second.calls, 100);
}

}  // namespace
}  // namespace ferrule::test
