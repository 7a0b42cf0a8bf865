#include "support/graphs.h"

namespace ferrule::test {
namespace {

using namespace ir;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Program compile_both(Model& first, Model& second) {
  Draft draft;
  add_method(first.finish(), {}, draft);
  add_method(second.finish(), {}, draft);
  return load_draft(std::move(draft), nullptr);
}

TEST(Methods, StoreSharedWeightsOnce) {
  constexpr int64_t kSide = 256;
  Model plain("plain");
  Model negated("negated");
  const Tensor weights = noise({kSide, kSide});
  plain.output(matmul(plain.input("x", {1, kSide}), plain.builder().constant(weights)));
  negated.output(-matmul(negated.input("x", {1, kSide}), negated.builder().constant(noise({kSide, kSide}))));
  const Program program = compile_both(plain, negated);
  EXPECT_LT(program.bytes().size(), kSide * kSide * sizeof(float) + 4096);

  std::vector<double> unit(kSide);
  unit[3] = 1;
  std::vector<double> row = weights.sliced(0, 3, 1, 1).reals();
  for (const char* name : {"plain", "negated"}) {
    Instance instance(program, {.method = program.find_method(name)});
    EXPECT_EQ(call(instance, {Tensor::from_reals(unit, {1, kSide})}), row);
    for (double& value : row) value = -value;
  }
  EXPECT_THAT(error_of([&] { program.find_method("other"); }), HasSubstr(R"("plain", "negated")"));
}

TEST(Methods, ShareStateByNameAndAnArena) {
  Model add("add");
  const Value x = add.input("x", {add.dimension("n")});
  const Value total = add.input("total", {1});
  add.state(total, total + reduce(ReduceKind::kSum, x * x, {0}));
  add.output(-x);
  Model halve("halve");
  const Value same_total = halve.input("total", {1});
  halve.state(same_total, same_total / 2);
  halve.output(same_total + 1);
  const Program program = compile_both(add, halve);

  InstanceOptions shared{.arena = make_arena(program), .state = make_state(program)};
  Instance adder(program, shared);
  shared.method = 1;
  Instance halver(program, shared);
  EXPECT_THAT(call(halver, {}), ElementsAre(1));
  call(adder, {floats(std::vector<double>(1000, 2))});
  EXPECT_THAT(call(halver, {}), ElementsAre(4001));
  EXPECT_THAT(values_of(adder.state(0)), ElementsAre(2000));
  EXPECT_THAT(error_of([&] { adder.output(0); }), HasSubstr("another instance has since used the arena"));
  EXPECT_THAT(call(adder, {floats({3})}), ElementsAre(-3));

  Instance apart(program, {.method = 1});
  EXPECT_THAT(call(apart, {}), ElementsAre(1));
}

TEST(MemoryPlan, ALongChainNeedsLittleMoreThanTwoValues) {
  constexpr int64_t kBytes = 64 * 64 * sizeof(float);
  Model model;
  Value x = model.input("x", {64, 64});
  for (int layer = 0; layer < 30; ++layer) x = softmax(x, 1);
  model.output(x);
  EXPECT_LE(Instance(model.compile()).arena_bytes(), 3 * kBytes);
}

}  // namespace
}  // namespace ferrule::test
