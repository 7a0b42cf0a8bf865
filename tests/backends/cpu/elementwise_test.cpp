// Unary, Binary, Compare, Select and Cast.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/harness.h"
#include "backends/cpu/unary_reference.h"

namespace ferrule::cpu::test {
namespace {

using enum DType;
using enum BinaryKind;
using Integers = std::vector<int64_t>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr DType kIntegerTypes[] = {kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64};
constexpr DType kAllTypes[] = {kInt8,   kInt16, kInt32,   kInt64,    kUInt8,   kUInt16, kUInt32,
                               kUInt64, kBool,  kFloat16, kBFloat16, kFloat32, kFloat64};

fb::UnaryT unary(UnaryKind kind) {
  fb::UnaryT attributes;
  attributes.function = std::make_unique<fb::Activation>(static_cast<uint8_t>(kind), 0.25F, 0.5F);
  return attributes;
}

fb::BinaryT binary(BinaryKind kind) { return {{}, static_cast<uint8_t>(kind)}; }
fb::CompareT compare(CompareKind kind) { return {{}, static_cast<uint8_t>(kind)}; }

/// Holds the low bytes of each value, which a double could not carry.
Tensor exact(const Integers& values, DType dtype) {
  Tensor tensor({std::ssize(values)}, dtype);
  for (size_t i = 0; i < values.size(); ++i) {
    std::memcpy(static_cast<char*>(tensor.data()) + i * size_of(dtype), &values[i], size_of(dtype));
  }
  return tensor;
}

template <class Attributes>
bool gives(Attributes attributes, const std::vector<Tensor>& inputs, const Tensor& expected) {
  const Tensor y(expected.shape(), expected.dtype());
  EXPECT_EQ(run(kPlainTarget, std::move(attributes), inputs, {y}), "");
  return std::memcmp(y.data(), expected.data(), static_cast<size_t>(y.shape()[0]) * size_of(y.dtype())) == 0;
}

TEST(Unary, FollowsTheFormulasInBothFloatTypes) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    const Tensor x = Tensor::of({10}, {-kInfinity, -7.5, -1, -0.3, 0, 0.5, 2.5, 30, kInfinity, NAN}, dtype);
    for (uint8_t number = 0; number < static_cast<uint8_t>(UnaryKind::kCount); ++number) {
      const auto kind = static_cast<UnaryKind>(number);
      if (kind == UnaryKind::kNot) continue;
      const Tensor y({10}, dtype);
      ASSERT_EQ(run(kPlainTarget, unary(kind), {x}, {y}), "");
      EXPECT_TRUE(matches(
          y, [&](const Index& i) { return unary_reference(kind, x.get(i), 0.25, 0.5); },
          dtype == kFloat32 ? 1e-6 : 1e-14))
          << "kind " << int{number};
    }
  }
}

TEST(Unary, WrapsIntegersAndNegatesTruth) {
  for (const DType dtype : kIntegerTypes) {
    SCOPED_TRACE(name_of(dtype));
    const int64_t lowest = kInt64Min >> (64 - 8 * size_of(dtype));
    const bool is_signed = is_signed_integer(dtype);
    const Tensor x = exact({lowest, -3, 0, 5}, dtype);
    EXPECT_TRUE(gives(unary(UnaryKind::kIdentity), {x}, x));
    EXPECT_TRUE(gives(unary(UnaryKind::kNot), {x}, exact({~lowest, 2, -1, -6}, dtype)));
    EXPECT_TRUE(gives(unary(UnaryKind::kNeg), {x}, exact({lowest, 3, 0, -5}, dtype)));
    EXPECT_TRUE(gives(unary(UnaryKind::kAbs), {x}, is_signed ? exact({lowest, 3, 0, 5}, dtype) : x));
    EXPECT_TRUE(gives(unary(UnaryKind::kRelu), {x}, is_signed ? exact({0, 0, 0, 5}, dtype) : x));
    const int64_t sign = is_signed ? -1 : 1;
    EXPECT_TRUE(gives(unary(UnaryKind::kSign), {x}, exact({sign, sign, 0, 1}, dtype)));
  }
  EXPECT_TRUE(gives(unary(UnaryKind::kNot), {exact({0, 1, 2}, kBool)}, exact({1, 0, 0}, kBool)));
}

double real_reference(BinaryKind kind, double a, double b) {
  const double remainder = std::fmod(a, b);
  const bool has_nan = std::isnan(a) || std::isnan(b);
  const double results[] = {a + b,
                            a - b,
                            a * b,
                            a / b,
                            remainder * b < 0 ? remainder + b : remainder,
                            remainder,
                            std::pow(a, b),
                            has_nan ? NAN : std::fmin(a, b),
                            has_nan ? NAN : std::fmax(a, b),
                            a < 0 ? a * b : a};
  return results[static_cast<size_t>(kind)];
}

TEST(Binary, MeetsEveryPairOfSpecialFloats) {
  const std::vector<double> values = {-kInfinity, -7.5, -2, -1, -0.0, 0, 0.5, 1, 3, kInfinity, NAN};
  for_each_target([&](const Target& target) {
    for (const DType dtype : {kFloat32, kFloat64}) {
      const Tensor across = Tensor::of({11}, values, dtype).broadcast({11, 11});
      const Tensor down = across.transposed({1, 0});
      for (uint8_t number = 0; number <= static_cast<uint8_t>(kPRelu); ++number) {
        const auto kind = static_cast<BinaryKind>(number);
        for (const std::vector<Tensor>& x : {std::vector{across, down}, {down, across}, {across, across}}) {
          const Tensor y({11, 11}, dtype);
          ASSERT_EQ(run(target, binary(kind), x, {y}), "");
          EXPECT_TRUE(matches(
              y, [&](const Index& i) { return real_reference(kind, x[0].get(i), x[1].get(i)); },
              dtype == kFloat32 ? 1e-7 : 0))
              << "kind " << int{number};
        }
      }
    }
  });
}

TEST(Binary, IsExactAndWrapsOnIntegers) {
  for (const DType dtype : kIntegerTypes) {
    SCOPED_TRACE(name_of(dtype));
    const auto bits = static_cast<int64_t>(8 * size_of(dtype));
    const int64_t lowest = kInt64Min >> (64 - bits);
    const int64_t highest = ~lowest;
    const auto check = [&](BinaryKind kind, const Integers& a, const Integers& b, const Integers& y) {
      EXPECT_TRUE(gives(binary(kind), {exact(a, dtype), exact(b, dtype)}, exact(y, dtype)))
          << "kind " << static_cast<int>(kind);
    };
    check(kAdd, {highest, -1}, {1, -1}, {lowest, -2});
    check(kSub, {lowest, 2}, {1, 5}, {highest, -3});
    check(kMul, {highest, -1}, {2, -1}, {-2, 1});
    check(kPow, {3, 2, 0, -1}, {39, bits, 0, 3}, {4052555153018976267, 0, 1, -1});
    check(kAnd, {12}, {10}, {8});
    check(kOr, {12}, {10}, {14});
    check(kXor, {12}, {10}, {6});
    check(kShiftLeft, {3, 1, 1, -1}, {bits - 1, bits, -1, 1}, {lowest, 0, 0, -2});
    if (is_signed_integer(dtype)) {
      check(kDiv, {lowest, -7, highest}, {-1, 2, 1}, {lowest, -3, highest});
      check(kMod, {lowest, -7, 7, -6}, {-1, 3, -3, 3}, {0, 2, -2, 0});
      check(kRem, {lowest, -7, 7}, {-1, 3, -3}, {0, -1, 1});
      check(kPow, {2, 1, -1, -1}, {-1, -5, -5, lowest}, {0, 1, -1, 1});
      check(kMin, {-1, highest}, {1, highest - 1}, {-1, highest - 1});
      check(kMax, {-1}, {1}, {1});
      check(kPRelu, {-2, 2}, {3, 3}, {-6, 2});
      check(kShiftRight, {-8, -8, 8, 8}, {1, bits, bits, -1}, {-4, -1, 0, 0});
    } else {
      check(kDiv, {-1, 5}, {2, -1}, {highest, 0});
      check(kMod, {-1, 5}, {2, -1}, {1, 5});
      check(kRem, {-1, 5}, {2, -1}, {1, 5});
      check(kMin, {-1}, {1}, {1});
      check(kMax, {-1}, {1}, {-1});
      check(kPRelu, {-2}, {3}, {-2});
      check(kShiftRight, {-1, -1}, {1, bits}, {highest, 0});
    }
  }
}

TEST(Binary, TakesAnyByteButZeroAsTrue) {
  const std::vector<Tensor> x = {exact({0, 0, 2, 2}, kBool), exact({0, 1, 0, 1}, kBool)};
  for (const BinaryKind kind : {kAnd, kMin}) EXPECT_TRUE(gives(binary(kind), x, exact({0, 0, 0, 1}, kBool)));
  for (const BinaryKind kind : {kOr, kMax}) EXPECT_TRUE(gives(binary(kind), x, exact({0, 1, 1, 1}, kBool)));
  EXPECT_TRUE(gives(binary(kXor), x, exact({0, 1, 1, 0}, kBool)));
  EXPECT_TRUE(gives(compare(CompareKind::kEqual), x, exact({1, 0, 0, 1}, kBool)));
  EXPECT_TRUE(gives(fb::CastT{}, {x[0]}, exact({0, 0, 1, 1}, kInt32)));
  EXPECT_TRUE(gives(fb::SelectT{}, {x[0], exact({1, 2, 3, 4}, kInt32), exact({5, 6, 7, 8}, kInt32)},
                    exact({5, 6, 3, 4}, kInt32)));
}

TEST(Binary, ReportsDivisionByZeroFromAnyThread) {
  const Tensor divisors = Tensor::random({40'000}, kInt32, 1, 9);
  const Tensor seven = Tensor::of({1}, {7}, kInt32).broadcast(divisors.shape());
  const Tensor y(divisors.shape(), kInt32);
  ASSERT_EQ(run({Isa::kBaseline, 3}, binary(kDiv), {seven, divisors}, {y}), "");
  EXPECT_TRUE(matches(y, [&](const Index& i) { return std::floor(7 / divisors.get(i)); }));
  divisors.set({39'999}, 0);
  for_each_target([&](const Target& target) {
    for (const BinaryKind kind : {kDiv, kMod, kRem}) {
      EXPECT_EQ(run(target, binary(kind), {seven, divisors}, {y}), "an integer is divided by zero");
    }
  });
  EXPECT_EQ(run(kPlainTarget, binary(kPow), {exact({0}, kInt8), exact({-1}, kInt8)}, {Tensor({1}, kInt8)}),
            "an integer is divided by zero");
}

TEST(Compare, OrdersEveryTypeAndNeverNaN) {
  for (const DType dtype : kAllTypes) {
    if (is_half(dtype)) continue;
    const double low = is_unsigned_integer(dtype) ? 0 : -2;
    const Tensor a = Tensor::random({3, 37}, dtype, low, 3);
    const Tensor b = Tensor::random({37, 3}, dtype, low, 3).transposed({1, 0});
    if (is_float(dtype)) a.set({1, 1}, NAN);
    b.set({2, 2}, a.get({2, 2}));
    const Tensor y({3, 37}, kBool);
    ASSERT_EQ(run(kPlainTarget, compare(CompareKind::kEqual), {a, b}, {y}), "");
    EXPECT_TRUE(matches(y, [&](const Index& i) { return a.get(i) == b.get(i); }));
    ASSERT_EQ(run(kPlainTarget, compare(CompareKind::kLess), {a, b}, {y}), "");
    EXPECT_TRUE(matches(y, [&](const Index& i) { return a.get(i) < b.get(i); }));
    ASSERT_EQ(run(kPlainTarget, compare(CompareKind::kLessEqual), {a, b}, {y}), "");
    EXPECT_TRUE(matches(y, [&](const Index& i) { return a.get(i) <= b.get(i); }));
  }
  EXPECT_TRUE(gives(compare(CompareKind::kLess), {exact({kInt64Max - 1}, kInt64), exact({kInt64Max}, kInt64)},
                    exact({1}, kBool)));
}

TEST(Select, PicksFromStridedOperandsOfEveryType) {
  for (const DType dtype : kAllTypes) {
    for (const int64_t columns : {1, 3, 35}) {
      const Shape shape = {5, columns};
      const Tensor condition = Tensor::random(shape, kBool, 0, 2);
      const Tensor a = Tensor::random({columns}, dtype, 0, 100).broadcast(shape);
      const Tensor b = Tensor::random({5, 1}, dtype, 0, 100).broadcast(shape);
      const Tensor y = Tensor({5, 2 * columns}, dtype).sliced(1, 1, columns, 2);
      ASSERT_EQ(run(kPlainTarget, fb::SelectT{}, {condition, a, b}, {y}), "");
      EXPECT_TRUE(matches(y, [&](const Index& i) { return (condition.get(i) != 0 ? a : b).get(i); }));
    }
  }
}

TEST(Cast, KeepsSmallWholeNumbersBetweenAllTypes) {
  for (const DType from : kAllTypes) {
    const Tensor x = Tensor::random({19}, kInt32, 0, 100);
    const Tensor typed({19}, from);
    for_each_index({19}, [&](const Index& i) { typed.set(i, i[0] == 3 ? 0 : x.get(i)); });
    for (const DType to : kAllTypes) {
      const Tensor y({19}, to);
      ASSERT_EQ(run(kPlainTarget, fb::CastT{}, {typed}, {y}), "");
      EXPECT_TRUE(matches(y, [&](const Index& i) { return to == kBool ? typed.get(i) != 0 : typed.get(i); }))
          << name_of(from) << " to " << name_of(to);
    }
  }
}

TEST(Cast, TruncatesWrapsAndSaturates) {
  for (const DType from : {kFloat32, kFloat64}) {
    const Tensor x = Tensor::of({8}, {-1.9, 300.7, NAN, kInfinity, -kInfinity, 0x1p63, 0x1p64, -0.0}, from);
    EXPECT_TRUE(gives(fb::CastT{}, {x}, exact({-1, 44, 0, 127, -128, 0, 127, 0}, kInt8)));
    EXPECT_TRUE(
        gives(fb::CastT{}, {x}, exact({-1, 300, 0, kInt64Max, kInt64Min, kInt64Min, kInt64Max, 0}, kInt64)));
    EXPECT_TRUE(gives(fb::CastT{}, {x}, exact({-1, 300, 0, -1, 0, kInt64Min, -1, 0}, kUInt64)));
    EXPECT_TRUE(gives(fb::CastT{}, {x}, exact({1, 1, 1, 1, 1, 1, 1, 0}, kBool)));
  }
  EXPECT_TRUE(gives(fb::CastT{}, {exact({-2}, kInt8)}, exact({-2}, kUInt64)));
  EXPECT_TRUE(gives(fb::CastT{}, {exact({-2}, kUInt8)}, exact({254}, kInt64)));
  EXPECT_TRUE(gives(fb::CastT{}, {exact({kInt64Max}, kInt64)}, exact({kInt64Max}, kUInt64)));
}

TEST(Cast, TakesLongRowsBetweenBytesAndFloatsAsItTakesEachElement) {
  for (const DType bytes : {kUInt8, kInt8}) {
    for (const double stray : {-0.9, 1e10, double{NAN}}) {
      const Tensor reals = Tensor::random({3, 83}, kFloat32, -400, 400);
      reals.set({1, 40}, stray);
      const Tensor expected({3, 83}, bytes);
      for_each_index({3, 83}, [&](const Index& i) {
        const auto element = [&](const Tensor& all) { return all.sliced(0, i[0], 1).sliced(1, i[1], 1); };
        ASSERT_EQ(run(kPlainTarget, fb::CastT{}, {element(reals)}, {element(expected)}), "");
      });
      for_each_target([&](const Target& target) {
        for (const auto& [x, dtype] : {std::pair{reals, bytes}, {expected, kFloat32}}) {
          const Tensor y({3, 83}, dtype);
          ASSERT_EQ(run(target, fb::CastT{}, {x}, {y}), "");
          EXPECT_TRUE(matches(y, [&](const Index& i) { return expected.get(i); }));
        }
      });
    }
  }
}

TEST(Cast, RoundsToHalvesOnce) {
  // The first of each is just past a tie, which rounding to float first would make exact.
  EXPECT_TRUE(
      gives(fb::CastT{},
            {Tensor::of({5}, {1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-11, 65520 - 1e-9, -1e300, 1e-300}, kFloat64)},
            Tensor::of({5}, {1 + 0x1p-10, 1, 65504, -kInfinity, 0}, kFloat16)));
  const int64_t tie = (int64_t{1} << 60) + (int64_t{1} << 52);
  EXPECT_TRUE(gives(fb::CastT{}, {exact({tie + 1, tie, -tie - 1, kInt64Min}, kInt64)},
                    Tensor::of({4}, {0x1.02p60, 0x1p60, -0x1.02p60, -0x1p63}, kBFloat16)));
}

TEST(Elementwise, RefusesMalformedSteps) {
  const Tensor whole({2}, kInt32);
  const Tensor real({2}, kFloat64);
  const Tensor half({2}, kFloat16);
  const Tensor truth({2}, kBool);
  for (const std::string& message : {
           run(kPlainTarget, unary(UnaryKind::kExp), {whole}, {whole}),
           run(kPlainTarget, unary(UnaryKind::kNot), {real}, {real}),
           run(kPlainTarget, unary(UnaryKind::kCount), {real}, {real}),
           run(kPlainTarget, unary(UnaryKind::kAbs), {half}, {half}),
           run(kPlainTarget, unary(UnaryKind::kAbs), {whole}, {real}),
           run(kPlainTarget, binary(kAnd), {real, real}, {real}),
           run(kPlainTarget, binary(kDiv), {truth, truth}, {truth}),
           run(kPlainTarget, binary(kAdd), {real, whole}, {real}),
           run(kPlainTarget, binary(kCount), {whole, whole}, {whole}),
           run(kPlainTarget, compare(CompareKind::kCount), {whole, whole}, {truth}),
           run(kPlainTarget, compare(CompareKind::kLess), {whole, whole}, {whole}),
           run(kPlainTarget, fb::SelectT{}, {whole, real, real}, {real}),
           run(kPlainTarget, fb::SelectT{}, {truth, real, whole}, {real}),
           run(kPlainTarget, fb::CastT{}, {Tensor()}, {real}),
           run(kPlainTarget, fb::CastT{}, {Tensor({3})}, {real}),
       }) {
    EXPECT_NE(message.find("damaged"), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace ferrule::cpu::test
