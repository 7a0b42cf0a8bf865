#include <gtest/gtest.h>

#include "runners/arrays.h"

namespace ferrule::test {
namespace {

TEST(InputBlock, RefusesASizeThatWouldWrapRound) {
  const int64_t shape[] = {int64_t{1} << 15, 1};
  runners::InputBlock block;
  block.clear(1);
  block.own({nullptr, FERRULE_INT64, 2, shape, nullptr})[1] = int64_t{1} << 46;
  EXPECT_THROW(block.allocate(), std::bad_alloc);
}

}  // namespace
}  // namespace ferrule::test
