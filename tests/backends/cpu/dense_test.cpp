#include <limits>

#include "backends/cpu/epilogue_case.h"

namespace ferrule::cpu::test {
namespace {

fb::DenseT dense_with(const EpilogueCase& epilogue) {
  fb::DenseT dense;
  dense.epilogue = epilogue.attributes();
  return dense;
}

void check_dense(const Tensor& x, int64_t columns, int variant) {
  const int64_t depth = x.shape()[1];
  SCOPED_TRACE(::testing::Message() << x.shape()[0] << " x " << depth << " x " << columns << ", variant "
                                    << variant);
  const Tensor weights = Tensor::random({1, depth, columns});
  const Tensor panels = weights.packed();
  const EpilogueCase epilogue({x.shape()[0], columns}, variant);
  const std::vector<double> a = elements_of(x);
  const std::vector<double> b = elements_of(weights);
  const Tensor expected = epilogue.applied_to([&](const Index& i) {
    const double* row = a.data() + i[0] * depth;
    const double* matrix = b.data();
    const int64_t column = i[1];
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += row[k] * matrix[k * columns + column];
    return sum;
  });
  for_each_target([&](const Target& target) {
    ASSERT_EQ(run(target, dense_with(epilogue), epilogue.inputs(x, panels), {epilogue.y}), "");
    epilogue.check(expected);
  });
}

TEST(Dense, FetchesAheadWhatIsTooLargeForTheCache) {
  constexpr int64_t kDefaultCacheFloats = Core().l2_bytes / int64_t{sizeof(float)};
  check_dense(Tensor::random({1, 70}), 2 * kDefaultCacheFloats / 70 + 1, 4);
  check_dense(Tensor::random({kDefaultCacheFloats / 70 + 1, 3}), 70, 5);
}

TEST(Dense, CoversEveryShapeOfTile) {
  int variant = 0;
  for (const int64_t rows : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 13}) {
    for (const int64_t columns : {0, 1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 137}) {
      check_dense(Tensor::random({rows, 5 + variant % 5}), columns, variant);
      ++variant;
    }
  }
}

TEST(Dense, TakesAnyDepthWithEveryEpilogue) {
  for (const int64_t depth : {0, 1, 3, 4, 5}) {
    for (int variant = 0; variant < EpilogueCase::kVariants; ++variant) {
      check_dense(Tensor::random({7, depth}), 19, variant);
    }
  }
}

TEST(Dense, TakesDotProductsForVeryFewColumns) {
  for (int variant = 0; variant < EpilogueCase::kVariants; ++variant) {
    check_dense(Tensor::random({7 + variant, 31 + variant}), 1 + variant % 4, variant);
  }
  check_dense(Tensor::random({17, 1000}, DType::kFloat32, -0.1, 0.1), 2, 5);
}

TEST(Dense, AppliesTheEpilogueOnceToASumOfSeveralPasses) {
  for (int variant = 0; variant < EpilogueCase::kVariants; ++variant) {
    check_dense(Tensor::random({7, 1601}, DType::kFloat32, -0.1, 0.1), 17, variant);
  }
}

TEST(Dense, SplitsIntoBlocksStripsAndTasks) {
  check_dense(Tensor::random({20, 800}, DType::kFloat32, -0.1, 0.1), 150, 5);
  check_dense(Tensor::random({500, 90}), 21, 5);
  check_dense(Tensor::random({530, 256}), 32, 2);
  check_dense(Tensor::random({1, 300}), 1100, 4);
  check_dense(Tensor::random({8, 3}), 530, 7);
}

TEST(Dense, ReadsRowsAtAnyStride) {
  check_dense(Tensor::random({20, 12}).sliced(0, 19, 10, -2).sliced(1, 2, 9), 20, 1);
  check_dense(Tensor::random({9}).broadcast({10, 9}), 20, 2);
}

TEST(Dense, KeepsNanAndInfinityInTheirRows) {
  const Tensor x = Tensor::random({7, 5});
  x.set({1, 2}, std::numeric_limits<double>::quiet_NaN());
  x.set({5, 4}, std::numeric_limits<double>::infinity());
  for (int variant = 0; variant < 7; ++variant) check_dense(x, 19, variant);
}

TEST(Dense, RefusesMalformedSteps) {
  const EpilogueCase epilogue({3, 5}, 0);
  const std::vector<Tensor> good =
      epilogue.inputs(Tensor::random({3, 4}), Tensor::random({1, 4, 5}).packed());
  const Target target{Isa::kBaseline, 1};
  ASSERT_EQ(run(target, dense_with(epilogue), good, {epilogue.y}), "");
  const std::pair<size_t, Tensor> faults[] = {
      {0, Tensor()},       {0, Tensor({2, 4})},        {0, Tensor({4, 3}).transposed({1, 0})},
      {0, Tensor({3, 5})}, {1, Tensor({1, 2, 4, 16})}, {0, Tensor({3, 4}, DType::kInt32)},
      {2, Tensor({4})},    {3, Tensor({1, 5})},        {2, Tensor({1}).broadcast({5})},
      {4, Tensor({2, 5})}, {5, Tensor({5})},           {5, Tensor({3, 5}, DType::kUInt8)}};
  for (const auto& [operand, tensor] : faults) {
    std::vector<Tensor> inputs = good;
    inputs[operand] = tensor;
    EXPECT_NE(run(target, dense_with(epilogue), inputs, {epilogue.y}), "") << operand;
  }
  for (const UnaryKind kind : {UnaryKind::kNot, UnaryKind::kCount}) {
    fb::DenseT dense = dense_with(epilogue);
    *dense.epilogue->activation = fb::Activation(static_cast<uint8_t>(kind), 0, 0);
    EXPECT_NE(run(target, std::move(dense), good, {epilogue.y}), "");
  }
}

}  // namespace
}  // namespace ferrule::cpu::test
