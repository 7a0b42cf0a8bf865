#include "backends/cpu/harness.h"

namespace ferrule::cpu::test {
namespace {

TEST(Pack, WritesColumnsInPanelsAndPadsWithZeros) {
  for_each_target([](const Target& target) {
    for (const int64_t columns : {0, 1, 15, 16, 17, 33}) {
      const Tensor matrices = Tensor::random({2, columns, 3, 2}).transposed({0, 3, 2, 1});
      const Tensor panels({2, ceil_div(columns, 16), 6, 16});
      ASSERT_EQ(run(target, fb::PackPanelsT{}, {matrices}, {panels}), "");
      EXPECT_TRUE(matches(panels, [&](const Index& i) {
        const int64_t column = i[1] * 16 + i[3];
        return column < columns ? matrices.get({i[0], i[2] / 3, i[2] % 3, column}) : 0;
      }));
    }
  });
}

}  // namespace
}  // namespace ferrule::cpu::test
