#include <random>

#include "support/graphs.h"

namespace ferrule::test {
namespace {

using namespace ir;

/// A formula, and the number that it must come to.
struct Worked {
  Size size;
  int64_t value;
};

Worked combine(int operation, const Worked& a, const Worked& b, const Worked& c, int64_t number) {
  switch (operation) {
    case 0:
      return {a.size + b.size, a.value + b.value};
    case 1:
      return {a.size - b.size, a.value - b.value};
    case 2:
      return {a.size * number + 1, a.value * number + 1};
    case 3:
      return {ir::floor_div(a.size, number), ferrule::floor_div(a.value, number)};
    case 4:
      return {min(a.size, b.size), std::min(a.value, b.value)};
    case 5:
      return {max(a.size, b.size), std::max(a.value, b.value)};
    case 6:
      return {less(a.size, b.size), a.value < b.value ? 1 : 0};
    case 7:
      return {equal(a.size, b.size), a.value == b.value ? 1 : 0};
    case 8:
      return {select(a.size, b.size, c.size), a.value != 0 ? b.value : c.value};
    default:
      return {a.size * b.size, a.value * b.value};
  }
}

TEST(Size, SimplifiedFormulasGiveWhatPlainArithmeticDoes) {
  std::mt19937 engine(1);
  const auto draw = [&](int64_t count) {
    return static_cast<int64_t>(engine() % static_cast<uint64_t>(count));
  };
  for (int round = 0; round < 300; ++round) {
    Model model;
    const Size m = model.dimension("m");
    const Size n = model.dimension("n", {2, 9});
    model.input("x", {m, n});
    std::vector<Worked> pool{{m, draw(12)}, {n, 2 + draw(8)}, {3, 3}};
    while (pool.size() < 12) {
      const auto any = [&] { return pool[static_cast<size_t>(draw(std::ssize(pool)))]; };
      const Worked operands[] = {any(), any(), any()};
      const int64_t number = draw(5) == 0 ? -2 : 2 + draw(4);
      pool.push_back(combine(static_cast<int>(draw(10)), operands[0], operands[1], operands[2], number));
    }
    Shape sizes;
    std::vector<double> expected;
    for (const auto& [size, value] : pool) {
      ASSERT_LE(size.range().min, value) << size.to_string();
      ASSERT_GE(size.range().max, value) << size.to_string();
      ASSERT_TRUE(value >= 0 || !is_nonnegative(size)) << size.to_string();
      sizes.push_back(size);
      expected.push_back(static_cast<double>(value));
    }
    model.output(sizes_tensor(model.builder(), sizes, {std::ssize(sizes)}));
    Instance instance(model.compile());
    ASSERT_EQ(call(instance, {noise({pool[0].value, pool[1].value})}), expected) << to_string(sizes);
  }
}

TEST(Size, LongProductsAndDeepNestingStillEvaluate) {
  Model model;
  Shape extents;
  Size volume = 1;
  for (int axis = 0; axis < 10; ++axis) volume = volume * (extents.emplace_back(model.dimension("")) + 1);
  Size nested = extents[0];
  for (int level = 0; level < 100; ++level) nested = max(min(nested + 1, 60 * extents[1]), extents[2]);
  model.input("x", extents);
  model.output(sizes_tensor(model.builder(), {volume, nested}, {2}));
  Instance instance(model.compile());
  EXPECT_THAT(call(instance, {noise({1, 1, 1, 1, 1, 1, 1, 1, 1, 2})}), ::testing::ElementsAre(1536, 60));
}

TEST(Size, EqualFormulasHaveOneForm) {
  Graph graph;
  const Size a = graph.new_dimension("a");
  const Size b = graph.new_dimension("b");
  EXPECT_EQ((a + 1) * (b + 2), a * b + 2 * a + b + 2);
  EXPECT_EQ(ir::floor_div(384 * a * b, 12 * a), 32 * b);
  EXPECT_EQ(ir::floor_div(ir::floor_div(a, 2), 2), ir::floor_div(a, 4));
  EXPECT_EQ(min(ir::floor_div(a + 1, 2), a), ir::floor_div(a + 1, 2));
  EXPECT_EQ(min(a, kInt64Max), a);
  EXPECT_EQ(broadcast_extent(broadcast_extent(a, b), a), broadcast_extent(b, a));
  EXPECT_EQ(divide_exactly((a + 1) * (b + 2), b + 2), a + 1);
  EXPECT_EQ(divide_exactly(a + 1, b), std::nullopt);
  EXPECT_EQ((2 * a - 3).to_string(), "2*a - 3");
}

}  // namespace
}  // namespace ferrule::test
