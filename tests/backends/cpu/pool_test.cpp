#include <array>
#include <cmath>
#include <limits>

#include "backends/cpu/layouts.h"
#include "base/kinds.h"

namespace ferrule::cpu::test {
namespace {

using enum PoolKind;

struct Sweep {
  int size = 1;
  int stride = 1;
  int dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
  /// Outputs past the last whole window.
  int64_t extra = 0;
};
using Sweeps = std::array<Sweep, 3>;

std::string run_pool(const Target& target, PoolKind kind, const Sweeps& sweeps, const Tensor& x,
                     const Tensor& y, const Tensor& places = {}) {
  fb::PoolT attributes;
  attributes.kind = static_cast<uint8_t>(kind);
  std::vector<int64_t> sizes(6);
  for (size_t i = 0; i < 3; ++i) {
    attributes.windows.emplace_back(sweeps[i].size, sweeps[i].stride, sweeps[i].dilation);
    sizes[i] = sweeps[i].before;
    sizes[3 + i] = sweeps[i].after;
  }
  return run(target, attributes, {x}, {y, places}, sizes);
}

Shape pooled_shape(const Sweeps& sweeps, Shape shape) {
  for (size_t i = 0; i < 3; ++i) {
    const Sweep& s = sweeps[i];
    shape[i + 1] =
        (shape[i + 1] + s.before + s.after - (s.size - 1) * s.dilation - 1) / s.stride + 1 + s.extra;
  }
  return shape;
}

struct Pooled {
  double value;
  double place;
};

Pooled pooled(PoolKind kind, const Sweeps& sweeps, const Tensor& x, const Index& output) {
  Pooled largest{std::numeric_limits<float>::lowest(), -1};
  double sum = 0;
  double count = 0;
  Index at = output;
  for_each_index({sweeps[0].size, sweeps[1].size, sweeps[2].size}, [&](const Index& tap) {
    bool is_inside = true;
    bool is_padded = true;
    for (size_t i = 0; i < 3; ++i) {
      at[i + 1] = output[i + 1] * sweeps[i].stride + tap[i] * sweeps[i].dilation - sweeps[i].before;
      is_inside = is_inside && at[i + 1] >= 0 && at[i + 1] < x.shape()[i + 1];
      is_padded = is_padded && at[i + 1] < x.shape()[i + 1] + sweeps[i].after;
    }
    if (kind == kAverageWithPad ? is_padded : is_inside) ++count;
    if (!is_inside) return;
    const double value = x.get(at);
    sum += value;
    if (largest.place < 0 || value > largest.value || (std::isnan(value) && !std::isnan(largest.value)))
      largest = {value, static_cast<double>((at[1] * x.shape()[2] + at[2]) * x.shape()[3] + at[3])};
  });
  if (kind == kMax) return largest;
  const double average = count > 0 ? sum / count : 0;
  return {is_float(x.dtype()) ? average : std::trunc(average), 0};
}

void expect_pools(const Sweeps& sweeps, const Tensor& x, Layout layout = Layout::kDense,
                  std::initializer_list<PoolKind> kinds = {kMax, kAverage, kAverageWithPad}) {
  const Shape shape = pooled_shape(sweeps, x.shape());
  for (const PoolKind kind : kinds) {
    const Tensor expected(shape, DType::kFloat64);
    for_each_index(shape, [&](const Index& i) { expected.set(i, pooled(kind, sweeps, x, i).value); });
    for_each_target([&](const Target& target) {
      const Tensor y = laid_out(layout, shape, x.dtype());
      ASSERT_EQ(run_pool(target, kind, sweeps, x, y), "");
      EXPECT_TRUE(equals(y, expected, kind == kMax ? 0 : 1e-6)) << static_cast<int>(kind);
    });
  }
}

constexpr Sweep kHalve{2, 2};
constexpr Sweep kOverlap{3, 2, 1, 1, 1};
constexpr Sweep kSame{5, 1, 1, 2, 2};

TEST(Pool, TakesChannelsAroundEachVectorSize) {
  for (const int64_t channels : {1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 65}) {
    const int64_t width = channels < 8 ? 41 / channels + 6 : 7;
    const Layout layout = channels % 2 == 1 && channels > 3 ? Layout::kSliced : Layout::kDense;
    const Tensor x = laid_out(layout, {1, 1, 3, width, channels}, DType::kFloat32, -2, 1);
    for (const Sweep& sweep : {kHalve, kOverlap, kSame})
      expect_pools({{{}, sweep, sweep}}, x, layout, {kMax, kAverage});
  }
}

TEST(Pool, TakesOddWindows) {
  const Sweep odd[] = {
      {}, {3, 1, 2, 3, 1}, {2, 3, 1, 4, 0, 2}, {3, 2, 1, 1, 1, 1}, {13, 1, 1, 6, 6}, {2, 1, 1, -1, -1, 1}};
  for (const int64_t channels : {2, 9}) {
    for (const Sweep& sweep : odd) {
      expect_pools({{{}, {}, sweep}}, Tensor::random({2, 1, 1, 11, channels}));
      expect_pools({{sweep, kHalve, kOverlap}}, Tensor::random({1, 4, 2, 3, channels}));
      expect_pools({{kHalve, kOverlap, sweep}}, Tensor::random({1, 2, 2, 5, channels}).sliced(3, 4, 5, -1));
    }
  }
  expect_pools({{{}, {}, {2, 1, 1, 1, 1}}}, Tensor({1, 1, 2, 0, 3}));
  expect_pools({{{}, {}, kOverlap}}, Tensor::random({1, 1, 1, 347, 3}));
  expect_pools({{{}, {}, {1100, 1}}}, Tensor::random({1, 1, 1, 1101, 1}));
}

TEST(Pool, WritesOnlyItsOwnChannels) {
  for_each_target([](const Target& target) {
    const Tensor whole({1, 1, 1, 20, 5});
    const Tensor x = Tensor::of({1}, {2}).broadcast({1, 1, 2, 40, 1});
    ASSERT_EQ(run_pool(target, kMax, {{{}, kHalve, kHalve}}, x, whole.sliced(4, 1, 1)), "");
    EXPECT_TRUE(matches(whole, [](const Index& i) { return i[4] == 1 ? 2 : NAN; }));
  });
}

TEST(Pool, KeepsNanAndInfinity) {
  for (const int64_t channels : {3, 17}) {
    const Tensor x = Tensor::random({1, 1, 4, 8, channels});
    for_each_index({4, 8}, [&](const Index& i) { x.set({0, 0, i[0], i[1], 1}, -INFINITY); });
    x.set({0, 0, 0, 0, 0}, NAN);
    x.set({0, 0, 3, 7, 0}, INFINITY);
    x.set({0, 0, 1, 4, channels - 1}, NAN);
    for (const Sweep& sweep : {kOverlap, kSame})
      expect_pools({{{}, sweep, sweep}}, x, Layout::kDense, {kMax, kAverage});
  }
}

TEST(Pool, SplitsAcrossThreads) {
  const Tensor x = Tensor::random({2, 1, 15, 16, 1});
  const Sweeps sweeps = {{{}, kSame, kSame}};
  const Tensor wide({2, 1, 15, 16, 32});
  for_each_index(wide.shape(), [&](const Index& i) { wide.set(i, x.get({i[0], 0, i[2], i[3], 0})); });
  const Tensor expected(x.shape());
  for_each_index(x.shape(), [&](const Index& i) { expected.set(i, pooled(kMax, sweeps, x, i).value); });
  for_each_target([&](const Target& target) {
    const Tensor y(wide.shape());
    ASSERT_EQ(run_pool(target, kMax, sweeps, wide, y), "");
    EXPECT_TRUE(equals(y, expected.broadcast(y.shape())));
  });
}

TEST(Pool, GivesPlacesAndTakesOtherNumbers) {
  const Sweeps sweeps = {{kHalve, kOverlap, {2, 1, 2, 1, 0}}};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt8, DType::kUInt8}) {
    const Tensor x = Tensor::random({2, 4, 3, 4, 2}, dtype, 120, 124);
    expect_pools(sweeps, x);
    if (is_float(dtype)) x.set({1, 1, 1, 1, 1}, NAN);
    const Tensor y(pooled_shape(sweeps, x.shape()), dtype);
    const Tensor places = laid_out(Layout::kSliced, y.shape(), DType::kInt64);
    ASSERT_EQ(run_pool(kPlainTarget, kMax, sweeps, x, y, places), "");
    EXPECT_TRUE(matches(y, [&](const Index& i) { return pooled(kMax, sweeps, x, i).value; }));
    EXPECT_TRUE(matches(places, [&](const Index& i) { return pooled(kMax, sweeps, x, i).place; }));
  }
}

TEST(Pool, RefusesMalformedSteps) {
  const Tensor x({1, 1, 2, 2, 2});
  const Tensor y(x.shape());
  for (const Sweep& sweep : {Sweep{0}, {1, 0}, {1, 1, -1}, {1, 1, 1, kInt64Min}, {1, 1, 1, 0, kInt64Max}})
    EXPECT_THAT(run_pool(kPlainTarget, kMax, {{{}, {}, sweep}}, x, y), is_malformed());
  EXPECT_THAT(run_pool(kPlainTarget, kCount, {}, x, y), is_malformed());
  EXPECT_THAT(run_pool(kPlainTarget, kMax, {}, x.transposed({0, 1, 2, 4, 3}), y), is_malformed());
  EXPECT_THAT(run_pool(kPlainTarget, kMax, {}, x, Tensor({1, 1, 2, 2, 3})), is_malformed());
  EXPECT_THAT(run_pool(kPlainTarget, kMax, {}, x, y, Tensor(x.shape())), is_malformed());
  EXPECT_THAT(run_pool(kPlainTarget, kAverage, {}, x, y, Tensor(x.shape(), DType::kInt64)), is_malformed());
  EXPECT_THAT(run(kPlainTarget, fb::PoolT{}, {x}, {y, {}}, Shape(6)), is_malformed());
}

}  // namespace
}  // namespace ferrule::cpu::test
