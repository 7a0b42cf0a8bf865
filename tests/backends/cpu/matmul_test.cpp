#include <limits>

#include "backends/cpu/epilogue_case.h"

namespace ferrule::cpu::test {
namespace {

void check_matmul(const Tensor& a, const Tensor& b) {
  SCOPED_TRACE(::testing::PrintToString(a.shape()) + " times " + ::testing::PrintToString(b.shape()));
  Shape shape = a.shape();
  const int64_t rows = shape[shape.size() - 2];
  const int64_t depth = shape.back();
  const int64_t columns = shape.back() = b.shape().back();
  const EpilogueCase result(shape, EpilogueCase::kVariants, a.dtype());
  const std::vector<double> left = elements_of(a);
  const std::vector<double> right = elements_of(b);
  int64_t next = 0;
  const Tensor expected = result.applied_to([&](const Index& /*index*/) {
    const int64_t place = next++;
    const double* row = left.data() + place / columns * depth;
    const double* matrix = right.data() + place / (rows * columns) * depth * columns;
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += row[k] * matrix[k * columns + place % columns];
    return sum;
  });
  for_each_target([&](const Target& target) {
    ASSERT_EQ(run(target, fb::MatMulT{}, {a, b}, {result.y}), "");
    result.check(expected, a.dtype() == DType::kFloat32 ? kProductTolerance : 1e-12);
  });
}

Tensor column_major(int64_t rows, int64_t columns) {
  return Tensor::random({columns, rows}).transposed({1, 0});
}

TEST(MatMul, PacksEitherLayoutAtOddSizes) {
  for (const int64_t depth : {0, 1, 3, 4, 9}) {
    for (const int64_t columns : {0, 1, 4, 15, 16, 17, 37}) {
      check_matmul(Tensor::random({depth + 1, depth}), Tensor::random({depth, columns}));
      check_matmul(column_major(7, depth), column_major(depth, columns));
    }
  }
}

TEST(MatMul, TakesStridedAndBroadcastBatches) {
  const Tensor a = Tensor::random({5, 2, 3, 14}).transposed({1, 2, 0, 3}).sliced(3, 13, 7, -2);
  check_matmul(a, Tensor::random({2, 3, 7, 40}).sliced(3, 1, 19, 2));
  check_matmul(a, Tensor::random({2, 1, 7, 18}).broadcast({2, 3, 7, 18}));
  check_matmul(Tensor::random({3, 400}).broadcast({2, 3, 400}), Tensor::random({1}).broadcast({2, 400, 130}));
  check_matmul(Tensor::random({4, 1}).broadcast({4, 5}), Tensor::random({5, 3}));
}

TEST(MatMul, SplitsIntoBlocksAndTasks) {
  check_matmul(Tensor::random({10, 385}), column_major(385, 129));
  check_matmul(column_major(97, 400), Tensor::random({400, 15}));
  check_matmul(Tensor::random({2, 60, 100}), Tensor::random({2, 100, 70}));
  check_matmul(Tensor::random({7, 20, 70}), Tensor::random({7, 70, 33}));
}

TEST(MatMul, KeepsNanAndInfinityInTheirRowsAndColumns) {
  const Tensor a = Tensor::random({7, 5});
  const Tensor b = Tensor::random({5, 19});
  a.set({2, 1}, std::numeric_limits<double>::infinity());
  b.set({4, 17}, std::numeric_limits<double>::quiet_NaN());
  check_matmul(a, b);
}

TEST(MatMul, TakesOtherNumbers) {
  for (const DType dtype : {DType::kFloat64, DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64}) {
    check_matmul(Tensor::random({2, 3, 5}, dtype, -4, 4),
                 Tensor::random({2, 4, 5}, dtype, -4, 4).transposed({0, 2, 1}));
  }
}

TEST(MatMul, WrapsIntegers) {
  const auto square = [](double value, DType dtype) {
    const Tensor x = Tensor::of({1, 1}, {value}, dtype);
    const Tensor y({1, 1}, dtype);
    EXPECT_EQ(run(kPlainTarget, fb::MatMulT{}, {x, x}, {y}), "");
    return y.get({0, 0});
  };
  EXPECT_EQ(square(12, DType::kInt8), 144 - 256);
  EXPECT_EQ(square(65535, DType::kUInt16), 1);
  EXPECT_EQ(square(-65537, DType::kInt32), 2 * 65536 + 1);
  EXPECT_EQ(square(0x1p32 + 1, DType::kInt64), 0x1p33 + 1);
}

TEST(MatMul, RefusesMalformedSteps) {
  const auto error = [](const Tensor& a, const Tensor& b, const Tensor& y) {
    return run(kPlainTarget, fb::MatMulT{}, {a, b}, {y});
  };
  const Tensor a({2, 3, 4});
  const Tensor b({2, 4, 5});
  const Tensor y({2, 3, 5});
  ASSERT_EQ(error(a, b, y), "");
  for (const Tensor& wrong : {Tensor(), Tensor({4, 5}), Tensor({1, 4, 5}), Tensor({2, 3, 5}),
                              Tensor({2, 4, 6}), Tensor({2, 4, 5}, DType::kInt32)}) {
    EXPECT_NE(error(a, wrong, y), "");
  }
  EXPECT_NE(error(Tensor({2, 2, 4}), b, y), "");
  EXPECT_NE(error(a, b, Tensor({2, 5, 3}).transposed({0, 2, 1})), "");
  EXPECT_NE(error(Tensor({3}), Tensor({3}), Tensor({3})), "");
  for (const DType dtype : {DType::kBool, DType::kFloat16}) {
    EXPECT_NE(error(Tensor({2, 2}, dtype), Tensor({2, 2}, dtype), Tensor({2, 2}, dtype)), "");
  }
}

}  // namespace
}  // namespace ferrule::cpu::test
