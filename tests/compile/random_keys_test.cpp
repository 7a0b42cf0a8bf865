#include <set>

#include "ir/ops/random.h"
#include "support/graphs.h"

namespace ferrule::test {
namespace {

/// What `body` gives in each of three passes, one after the other.
ir::Value from_three_passes(ir::Builder& builder, const std::function<ir::Value()>& body) {
  const ir::Values start{builder.scalar(1, DType::kBool), size_scalar(builder, 1),
                         full(builder, {0}, 0, DType::kFloat32)};
  return ir::loop(start, [&](const ir::Values& carried) {
    return ir::Values{carried[1] < 3, carried[1] + 1, ir::concat({carried[2], body()}, 0)};
  })[2];
}

TEST(RandomKeys, DrawsDifferInEachPassOfNestedLoopsAndRepeatAfterAReset) {
  Model model;
  const ir::Value x = model.input("x", {});
  const auto pair = [&] { return ir::Values{draw(model.builder(), {2}, true, 0)}; };
  model.output(from_three_passes(model.builder(), [&] {
    return from_three_passes(model.builder(), [&] { return ir::conditional(x > 0, pair, pair)[0]; });
  }));
  Instance instance(model.compile());

  const ir::Tensor one = ir::Tensor::from_reals({1}, {});
  const std::vector<double> first = call(instance, {one});
  std::set<double> seen(first.begin(), first.end());
  for (const double value : call(instance, {one})) seen.insert(value);
  EXPECT_EQ(seen.size(), 2 * 3 * 3 * 2);
  instance.reset();
  EXPECT_EQ(call(instance, {one}), first);
}

}  // namespace
}  // namespace ferrule::test
