#include <cmath>

#include "backends/cpu/layouts.h"

namespace ferrule::cpu::test {
namespace {

void expect_copies(const Tensor& x) {
  for_each_target([&](const Target& target) {
    const Tensor y(x.shape(), x.dtype());
    ASSERT_EQ(run(target, fb::CopyT{}, {x}, {y}), "");
    EXPECT_TRUE(equals(y, x));
  });
}

TEST(Copy, MovesEverySizeOfElementBetweenAnyLayouts) {
  for (const DType dtype : {DType::kUInt8, DType::kFloat16, DType::kFloat32, DType::kInt64}) {
    for (const Shape& shape : {Shape{}, {0, 3}, {1}, {3, 2}, {2, 3, 2, 5}, {9, 17}}) {
      for (const Layout from : kLayouts) {
        const Tensor x = laid_out(from, shape, dtype);
        for (const Layout to : kLayouts) {
          const Tensor y = laid_out(to, shape, dtype);
          ASSERT_EQ(run(kPlainTarget, fb::CopyT{}, {x}, {y}), "");
          EXPECT_TRUE(equals(y, x));
        }
      }
    }
  }
}

TEST(Copy, TransposesAroundEachTileSize) {
  for (const int64_t rows : {2, 3, 4, 5, 12, 17, 65}) {
    for (const int64_t columns : {2, 3, 4, 7, 8, 9, 33})
      expect_copies(Tensor::random({2, columns, rows}).transposed({0, 2, 1}));
  }
}

TEST(Copy, TransposesColumnsThatConflictInTheCache) {
  for (const int64_t columns : {9, 33}) {
    const Tensor whole = Tensor::random({columns, 256});
    for (const int64_t rows : {63, 64, 65})
      expect_copies(whole.sliced(1, 256 - rows, rows).transposed({1, 0}));
  }
}

TEST(Copy, RunsAndFillsLeaveTheirNeighboursAlone) {
  for (const DType dtype : {DType::kUInt8, DType::kInt16, DType::kInt32, DType::kFloat64}) {
    for (const int64_t width : {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 257}) {
      for (const Tensor& x : {Tensor::random({3, width}, dtype, 0, 99),
                              Tensor::of({3, 1}, {5, 0, 7}, dtype).broadcast({3, width})}) {
        const Tensor whole({3, width + 2}, dtype);
        const double untouched = whole.get({0, 0});
        ASSERT_EQ(run(kPlainTarget, fb::CopyT{}, {x}, {whole.sliced(1, 1, width)}), "");
        EXPECT_TRUE(matches(whole, [&](const Index& i) {
          return i[1] == 0 || i[1] > width ? untouched : x.get({i[0], i[1] - 1});
        }));
      }
    }
  }
}

TEST(Copy, WritesPlanesIntoSomeOfThePixelsChannels) {
  for (const int64_t channels : {2, 3, 4, 9}) {
    for (const int64_t step : {1, 2}) {
      const Tensor x = Tensor::random({channels, 3, 22}).sliced(2, 1, 11, step).transposed({1, 2, 0});
      for_each_target([&](const Target& target) {
        const Tensor whole({3, 11, 12});
        ASSERT_EQ(run(target, fb::CopyT{}, {x}, {whole.sliced(2, 2, channels)}), "");
        EXPECT_TRUE(matches(whole, [&](const Index& i) {
          return i[2] < 2 || i[2] >= 2 + channels ? NAN : x.get({i[0], i[1], i[2] - 2});
        }));
      });
    }
  }
}

TEST(Copy, InterleavesAnImagesBytes) {
  for (const int64_t pixels : {15, 16, 17, 50, 70000})
    expect_copies(Tensor::random({3, pixels}, DType::kUInt8, 0, 256).transposed({1, 0}));
}

TEST(Copy, SplitsAcrossThreads) {
  const Tensor flat = Tensor::random({70'001}, DType::kFloat64);
  const Tensor planes = Tensor::random({3, 21'001});
  const Tensor cube = Tensor::random({41, 37, 43});
  for (const Tensor& x : {flat, flat.sliced(0, 5, 1).broadcast({70'001}), planes.transposed({1, 0}),
                          cube.transposed({0, 2, 1}), cube.transposed({2, 0, 1})}) {
    const Tensor y(x.shape(), x.dtype());
    ASSERT_EQ(run({Isa::kBaseline, 3}, fb::CopyT{}, {x}, {y}), "");
    EXPECT_TRUE(equals(y, x));
  }
}

TEST(Copy, KeepsBitsThatWouldBeSignallingNans) {
  expect_copies(Tensor::random({9, 9}, DType::kUInt32, 0x7F800001, 0x7FBFFFFF).transposed({1, 0}));
}

TEST(Copy, RefusesMalformedSteps) {
  EXPECT_THAT(run(kPlainTarget, fb::CopyT{}, {Tensor({2})}, {Tensor({3})}), is_malformed());
  EXPECT_THAT(run(kPlainTarget, fb::CopyT{}, {Tensor({2}, DType::kInt8)}, {Tensor({2})}), is_malformed());
  EXPECT_THAT(run(kPlainTarget, fb::CopyT{}, {Tensor()}, {Tensor(Shape{})}), is_malformed());
}

TEST(WriteSizes, NarrowsByWrapping) {
  const auto written = [](DType dtype) {
    Tensor y({2, 2}, dtype);
    EXPECT_EQ(run(kPlainTarget, fb::WriteSizesT{}, {}, {y}, {0, -1, 256, 385}), "");
    return y;
  };
  EXPECT_TRUE(equals(written(DType::kInt64), Tensor::of({2, 2}, {0, -1, 256, 385})));
  EXPECT_TRUE(equals(written(DType::kInt8), Tensor::of({2, 2}, {0, -1, 0, -127})));
  EXPECT_TRUE(equals(written(DType::kUInt16), Tensor::of({2, 2}, {0, 65535, 256, 385})));
  EXPECT_TRUE(equals(written(DType::kBool), Tensor::of({2, 2}, {0, 1, 1, 1})));
}

TEST(WriteSizes, RefusesMalformedSteps) {
  const auto write = [](const Tensor& y, size_t count) {
    return run(kPlainTarget, fb::WriteSizesT{}, {}, {y}, std::vector<int64_t>(count));
  };
  EXPECT_EQ(write(Tensor({64}, DType::kInt64), 64), "");
  EXPECT_THAT(write(Tensor({65}, DType::kInt64), 65), is_malformed());
  EXPECT_THAT(write(Tensor({2}, DType::kInt64), 3), is_malformed());
  EXPECT_THAT(write(Tensor({2}), 2), is_malformed());
  EXPECT_THAT(write(laid_out(Layout::kBackwards, {2}, DType::kInt64), 2), is_malformed());
}

TEST(Iota, CountsFromZero) {
  for (const int64_t count : {0, 1, 19}) {
    const Tensor y({count}, DType::kInt64);
    ASSERT_EQ(run(kPlainTarget, fb::IotaT{}, {}, {y}), "");
    EXPECT_TRUE(matches(y, [](const Index& i) { return i[0]; }));
  }
  EXPECT_THAT(run(kPlainTarget, fb::IotaT{}, {}, {Tensor({2}, DType::kInt32)}), is_malformed());
}

}  // namespace
}  // namespace ferrule::cpu::test
