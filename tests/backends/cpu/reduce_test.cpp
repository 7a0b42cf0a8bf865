#include <algorithm>
#include <cmath>

#include "backends/cpu/layouts.h"
#include "base/kinds.h"

namespace ferrule::cpu::test {
namespace {

using enum ReduceKind;

fb::ReduceT reduce(ReduceKind kind) {
  fb::ReduceT attributes;
  attributes.kind = static_cast<uint8_t>(kind);
  return attributes;
}

double reduced(ReduceKind kind, const Tensor& x, const Index& kept) {
  const double identities[] = {0, 0, 1, -INFINITY, INFINITY};
  double total = identities[static_cast<size_t>(kind)];
  double count = 0;
  Index index = kept;
  for_each_index(Shape(x.shape().begin() + std::ssize(kept), x.shape().end()), [&](const Index& rest) {
    index.resize(kept.size());
    index.insert(index.end(), rest.begin(), rest.end());
    const double value = x.get(index);
    const double results[] = {total + value, total + value, total * value, std::max(total, value),
                              std::min(total, value)};
    total = std::isnan(value) ? value : results[static_cast<size_t>(kind)];
    ++count;
  });
  return kind == kMean ? total / count : total;
}

void expect_reduces(const Tensor& x, int64_t kept_rank, Layout layout = Layout::kDense,
                    std::initializer_list<ReduceKind> kinds = {kSum, kMean, kProd, kMax, kMin}) {
  const Shape shape(x.shape().begin(), x.shape().begin() + kept_rank);
  for (const ReduceKind kind : kinds) {
    const Tensor expected(shape, DType::kFloat64);
    for_each_index(shape, [&](const Index& i) { expected.set(i, reduced(kind, x, i)); });
    for_each_target([&](const Target& target) {
      const Tensor y = laid_out(layout, shape, x.dtype());
      ASSERT_EQ(run(target, reduce(kind), {x}, {y}), "");
      EXPECT_TRUE(equals(y, expected, kind == kMax || kind == kMin ? 0 : 1e-5)) << static_cast<int>(kind);
    });
  }
}

TEST(Reduce, FoldsRunsAndColumnsAroundEachVectorSize) {
  for (const int64_t extent : {0, 1, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 257}) {
    const Tensor x = Tensor::random({3, extent});
    expect_reduces(x, 1);
    expect_reduces(x.transposed({1, 0}), 1);
  }
  expect_reduces(Tensor::random({129, 35}).transposed({1, 0}), 1);
}

TEST(Reduce, TakesAnyAxesAndLayouts) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const Layout layout : kLayouts) {
      for (int64_t kept = 0; kept <= 3; ++kept)
        expect_reduces(laid_out(layout, {9, 3, 5}, dtype, -1, 1), kept, layout);
    }
  }
  expect_reduces(Tensor::random({2, 4, 5, 19}).sliced(2, 1, 3).transposed({0, 3, 1, 2}), 2, Layout::kSliced);
  expect_reduces(Tensor::random({9, 1}).broadcast({9, 6}), 1);
}

TEST(Reduce, KeepsNanAndInfinityFromEveryPlace) {
  constexpr int64_t kExtent = 69;
  for (const double special : {NAN, INFINITY, -INFINITY}) {
    const Tensor x = Tensor::random({kExtent + 1, kExtent});
    for (int64_t i = 1; i < kExtent; ++i) x.set({i, i}, special);
    x.set({kExtent, 0}, special);
    expect_reduces(x, 1, Layout::kDense, {kSum, kMax, kMin});
    expect_reduces(x.transposed({1, 0}), 1, Layout::kDense, {kSum, kMax, kMin});
  }
}

TEST(Reduce, SplitsAcrossThreads) {
  const Tensor x = Tensor::random({3, 1, 700}).broadcast({3, 100, 700});
  expect_reduces(x, 2, Layout::kDense, {kMax});
  expect_reduces(x.transposed({0, 2, 1}), 2, Layout::kDense, {kMean});
}

TEST(Reduce, SumsMillionsAccurately) {
  constexpr int64_t kRows = 1 << 18;
  const Tensor x({kRows, 16});
  std::fill_n(static_cast<float*>(x.data()), kRows * 16, 0.1F);
  for_each_target([&](const Target& target) {
    for (const Tensor& y : {Tensor(Shape{}), Tensor({16})}) {
      ASSERT_EQ(run(target, reduce(kSum), {x.transposed({1, 0})}, {y}), "");
      EXPECT_TRUE(matches(
          y, [](const Index& i) { return 0.1 * kRows * (i.empty() ? 16 : 1); }, 2e-6));
    }
  });
}

TEST(Reduce, WrapsIntegersAndTruncatesTheirMean) {
  const auto fold = [](ReduceKind kind, DType dtype, const std::vector<double>& values) {
    const Tensor y(Shape{}, dtype);
    EXPECT_EQ(run(kPlainTarget, reduce(kind), {Tensor::of({std::ssize(values)}, values, dtype)}, {y}), "");
    return y.get({});
  };
  EXPECT_EQ(fold(kSum, DType::kInt8, {100, 100}), -56);
  EXPECT_EQ(fold(kSum, DType::kInt64, {0x1p62, 1, -0x1p62}), 1);
  EXPECT_EQ(fold(kProd, DType::kInt64, {0x1p62, 2}), -0x1p63);
  EXPECT_EQ(fold(kMean, DType::kUInt8, {200, 201}), 200);
  EXPECT_EQ(fold(kMean, DType::kInt32, {-3, -4}), -3);
  EXPECT_EQ(fold(kMean, DType::kInt32, {}), 0);
  EXPECT_EQ(fold(kMax, DType::kInt16, {}), -32768);
  EXPECT_EQ(fold(kMin, DType::kUInt32, {}), 0x1p32 - 1);
  EXPECT_EQ(fold(kMax, DType::kBool, {0, 1}), 1);
  EXPECT_EQ(fold(kMin, DType::kBool, {0, 1}), 0);
  EXPECT_EQ(fold(kMin, DType::kBool, {}), 1);
}

TEST(Reduce, RefusesMalformedSteps) {
  EXPECT_THAT(run(kPlainTarget, reduce(kCount), {Tensor({2, 2})}, {Tensor({2})}), is_malformed());
  EXPECT_THAT(run(kPlainTarget, reduce(kSum), {Tensor({3, 2})}, {Tensor({2})}), is_malformed());
  EXPECT_THAT(run(kPlainTarget, reduce(kSum), {Tensor({2})}, {Tensor({2, 1})}), is_malformed());
  const Tensor half({2}, DType::kFloat16);
  EXPECT_THAT(run(kPlainTarget, reduce(kSum), {half}, {half}), is_malformed());
}

void expect_finds(const Tensor& x, size_t threads = 1) {
  for (const bool smallest : {false, true}) {
    for (const bool last_of_ties : {false, true}) {
      fb::ArgReduceT attributes;
      attributes.smallest = smallest;
      attributes.last_of_ties = last_of_ties;
      const Tensor y = laid_out(Layout::kBackwards, {x.shape()[0]}, DType::kInt64);
      ASSERT_EQ(run({Isa::kBaseline, threads}, attributes, {x}, {y}), "");
      EXPECT_TRUE(matches(y, [&](const Index& i) {
        const double extreme = reduced(smallest ? kMin : kMax, x, i);
        std::vector<int64_t> ties;
        for (int64_t j = 0; j < x.shape()[1]; ++j) {
          const double value = x.get({i[0], j});
          if (value == extreme || std::isnan(value)) ties.push_back(j);
        }
        return last_of_ties ? ties.back() : ties.front();
      }));
    }
  }
}

TEST(ArgReduce, FindsTheFirstOrLastExtreme) {
  for (const DType dtype : {DType::kFloat32, DType::kUInt8, DType::kInt64}) {
    for (const Layout layout : kLayouts) {
      for (const int64_t extent : {1, 2, 17}) expect_finds(laid_out(layout, {5, extent}, dtype, 0, 4));
    }
  }
  expect_finds(Tensor::of({3, 4}, {NAN, INFINITY, NAN, 0, 1, -INFINITY, 2, NAN, -INFINITY, -INFINITY, 0, 0}));
  expect_finds(Tensor::random({160, 100}), 3);
}

TEST(ArgReduce, RefusesAnEmptyAxisAndMalformedSteps) {
  const Tensor y({2}, DType::kInt64);
  EXPECT_EQ(run(kPlainTarget, fb::ArgReduceT{}, {Tensor({2, 0})}, {y}),
            "an empty axis has no largest element");
  EXPECT_THAT(run(kPlainTarget, fb::ArgReduceT{}, {Tensor({2})}, {y}), is_malformed());
  EXPECT_THAT(run(kPlainTarget, fb::ArgReduceT{}, {Tensor({2, 2})}, {Tensor({2})}), is_malformed());
}

}  // namespace
}  // namespace ferrule::cpu::test
