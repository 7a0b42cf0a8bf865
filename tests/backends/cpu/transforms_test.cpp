// Accumulate, Fourier, Determinant and Random.
#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "base/kinds.h"
#include "harness.h"

namespace ferrule::cpu::test {
namespace {

const Target kThreeThreads{Isa::kBaseline, 3};

fb::AccumulateT accumulation(ReduceKind kind, bool exclusive) {
  fb::AccumulateT step;
  step.kind = static_cast<uint8_t>(kind);
  step.exclusive = exclusive;
  return step;
}

/// `y` has the shape of `x`, which has rank 3.
void check_accumulate(const Target& target, ReduceKind kind, bool exclusive, const Tensor& x,
                      const Tensor& y) {
  ASSERT_EQ(run(target, accumulation(kind, exclusive), {x}, {y}), "");
  const auto expected = [&](const Index& at) {
    double total = kind == ReduceKind::kSum ? 0 : 1;
    for (int64_t i = 0; i < at[2] + (exclusive ? 0 : 1); ++i)
      total = kind == ReduceKind::kSum ? total + x.get({at[0], at[1], i}) : total * x.get({at[0], at[1], i});
    return total;
  };
  EXPECT_TRUE(matches(y, expected, x.dtype() == DType::kFloat32 ? 1e-5 : 1e-13));
}

TEST(Accumulate, AgreesWithPlainSumsAndProducts) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt16, DType::kInt64}) {
    for (const int64_t rows : {1, 5, 65}) {
      for (const ReduceKind kind : {ReduceKind::kSum, ReduceKind::kProd}) {
        check_accumulate(kPlainTarget, kind, false,
                         Tensor::random({2, rows, 7}, dtype, -3, 3).sliced(2, 6, 7, -1),
                         Tensor({2, rows, 7}, dtype));
        check_accumulate(kPlainTarget, kind, true,
                         Tensor::random({2, 3, rows}, dtype, -3, 3).transposed({0, 2, 1}),
                         Tensor({2, 3, rows}, dtype).transposed({0, 2, 1}));
      }
    }
  }
  check_accumulate(kThreeThreads, ReduceKind::kSum, false, Tensor::random({5, 2, 2311}).transposed({0, 2, 1}),
                   Tensor({5, 2311, 2}));
}

void check_fourier(const Target& target, int64_t rows, int64_t length, DType dtype, bool inverse) {
  const Tensor x = Tensor::random({2, length, rows}, dtype).transposed({2, 1, 0});
  const Tensor y({rows, length, 2}, dtype);
  fb::FourierT step;
  step.inverse = inverse;
  ASSERT_EQ(run(target, step, {x}, {y}), "");
  std::vector<std::complex<double>> samples;
  for_each_index({rows, length}, [&](const Index& at) {
    samples.emplace_back(x.get({at[0], at[1], 0}), x.get({at[0], at[1], 1}));
  });
  const double turn = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  const auto expected = [&](const Index& at) {
    std::complex<double> sum;
    for (int64_t i = 0; i < length; ++i) {
      sum += samples[static_cast<size_t>(at[0] * length + i)] *
             std::polar(1.0, turn * static_cast<double>(i * at[1] % length));
    }
    return at[2] == 0 ? sum.real() : sum.imag();
  };
  EXPECT_TRUE(matches(y, expected, dtype == DType::kFloat32 ? 1e-7 : 1e-12)) << "length " << length;
}

TEST(Fourier, AgreesWithTheDefinitionAtEveryKindOfLength) {
  for (int64_t length = 1; length <= 41; ++length)
    check_fourier(kPlainTarget, 2, length, DType::kFloat32, length % 3 == 0);
  for (const int64_t length : {74, 127, 128, 210, 257, 400})
    check_fourier(kPlainTarget, 1, length, DType::kFloat64, length % 2 == 1);
  check_fourier(kThreeThreads, 47, 37, DType::kFloat32, false);
}

/// By Leibniz's formula.
double plain_determinant(const Tensor& x, int64_t matrix) {
  Index columns(static_cast<size_t>(x.shape()[1]));
  std::iota(columns.begin(), columns.end(), 0);
  double sum = 0;
  do {
    double term = 1;
    for (auto column = columns.begin(); column != columns.end(); ++column) {
      const auto swaps =
          std::count_if(columns.begin(), column, [&](int64_t other) { return other > *column; });
      term *= (swaps % 2 == 0 ? 1 : -1) * x.get({matrix, column - columns.begin(), *column});
    }
    sum += term;
  } while (std::next_permutation(columns.begin(), columns.end()));
  return sum;
}

void check_determinant(const Tensor& x) {
  const Tensor y({x.shape()[0]}, x.dtype());
  ASSERT_EQ(run(kPlainTarget, fb::DeterminantT(), {x}, {y}), "");
  EXPECT_TRUE(matches(
      y, [&](const Index& at) { return plain_determinant(x, at[0]); },
      x.dtype() == DType::kFloat32 ? 1e-7 : 1e-13));
}

TEST(Determinant, AgreesWithLeibnizFormula) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const int64_t order : {0, 1, 2, 3, 5})
      check_determinant(Tensor::random({order, order, 3}, dtype).transposed({2, 0, 1}));
  }
  check_determinant(Tensor::of({4, 2, 2}, {0, 1, 1, 0, 0, 1, 0, 2, 1, 2, 2, 4, 0, 1, std::nan(""), 2}));
}

std::vector<double> draws(const Target& target, const std::vector<double>& key, int64_t count, bool normal) {
  fb::RandomT step;
  step.normal = normal;
  const Tensor y({count});
  EXPECT_EQ(run(target, step, {Tensor::of({std::ssize(key)}, key, DType::kInt64)}, {y}), "");
  std::vector<double> values;
  for (int64_t i = 0; i < count; ++i) values.push_back(y.get({i}));
  return values;
}

TEST(Random, DependsOnTheKeyAndThePositionAlone) {
  for (const bool normal : {false, true}) {
    std::vector<double> many = draws(kThreeThreads, {1, 2}, 15'001, normal);
    EXPECT_EQ(many, draws(kPlainTarget, {1, 2}, 15'001, normal));
    many.resize(7);
    EXPECT_EQ(many, draws(kPlainTarget, {1, 2}, 7, normal));
  }
}

TEST(Random, FollowsItsDistributionWithNoTieBetweenNeighboursOrKeys) {
  constexpr int64_t kCount = 10'001;
  const double deviation = 1 / std::sqrt(kCount);
  for (const bool normal : {false, true}) {
    const auto centred_shares = [&](const std::vector<double>& key) {
      std::vector<double> shares = draws(kPlainTarget, key, kCount, normal);
      for (double& share : shares) share = normal ? std::erf(share / std::numbers::sqrt2) / 2 : share - 0.5;
      return shares;
    };
    std::vector<double> shares = centred_shares({0, 1});
    const auto correlation = [&](const double* other) {
      return 12 * std::inner_product(shares.begin(), shares.end() - 1, other, 0.0) / kCount;
    };
    EXPECT_NEAR(correlation(shares.data() + 1), 0, 4 * deviation);
    for (const std::vector<double>& key : {std::vector<double>{1, 0}, {0, 2}, {0, 1, 0}})
      EXPECT_NEAR(correlation(centred_shares(key).data()), 0, 4 * deviation);
    // Kolmogorov's test, at one in a thousand.
    std::ranges::sort(shares);
    for (size_t i = 0; i < shares.size(); ++i)
      ASSERT_NEAR(shares[i] + 0.5, static_cast<double>(i) / kCount, 1.95 * deviation);
  }
}

TEST(Transforms, RefuseMalformedSteps) {
  for (const std::string& message : {
           run(kPlainTarget, accumulation(ReduceKind::kMax, false), {Tensor({3})}, {Tensor({3})}),
           run(kPlainTarget, accumulation(ReduceKind::kSum, false), {Tensor({3})}, {Tensor({4})}),
           run(kPlainTarget, fb::FourierT(), {Tensor({4, 1})}, {Tensor({4, 1})}),
           run(kPlainTarget, fb::FourierT(), {Tensor({2})}, {Tensor({2})}),
           run(kPlainTarget, fb::DeterminantT(), {Tensor({1, 2, 3})}, {Tensor({1})}),
           run(kPlainTarget, fb::RandomT(), {Tensor({1})}, {Tensor({3})}),
           run(kPlainTarget, fb::RandomT(), {Tensor({1}, DType::kInt64)}, {Tensor({6}).sliced(0, 0, 3, 2)}),
       }) {
    EXPECT_NE(message.find("damaged"), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace ferrule::cpu::test
