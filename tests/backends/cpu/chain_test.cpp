#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "backends/cpu/harness.h"
#include "backends/cpu/run/elementwise/activation.h"
#include "backends/cpu/unary_reference.h"

namespace ferrule::cpu::test {
namespace {

using enum UnaryKind;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

fb::Instruction unary(UnaryKind kind, size_t a) {
  return {false, static_cast<uint8_t>(kind), static_cast<uint8_t>(a), 255, 0.25F, 0.5F};
}

fb::Instruction binary(BinaryKind kind, size_t a, size_t b) {
  return {true, static_cast<uint8_t>(kind), static_cast<uint8_t>(a), static_cast<uint8_t>(b), 0, 0};
}

fb::ChainT chain(std::vector<fb::Instruction> instructions) {
  fb::ChainT attributes;
  attributes.instructions = std::move(instructions);
  return attributes;
}

std::vector<float> floats_of_every_size() {
  std::vector<float> x = {0,       kInfinity, NAN,    0.49999997F, 0.5F, 1.5F,   2.5F,
                          8388609, 88.72F,    88.73F, 95,          104,  3.4e38F};
  for (double value = 1e-44; value < 3e38; value *= 1.37) x.push_back(static_cast<float>(value));
  for (int i = 1; i < 1500; ++i) x.push_back(static_cast<float>(i) / 128);
  for (size_t i = x.size(); i-- > 0;) x.push_back(-x[i]);
  return x;
}

TEST(Activation, IsAccurateOverTheWholeRange) {
  const std::vector<float> x = floats_of_every_size();
  std::vector<float> y(x.size());
  for_each_target([&](const Target& target) {
    if (target.threads > 1) return;
    for (uint8_t number = 0; number < static_cast<uint8_t>(UnaryKind::kCount); ++number) {
      const auto kind = static_cast<UnaryKind>(number);
      if (kind == kNot) continue;
      find_activation(kind, target.isa)(x.data(), y.data(), 1, std::ssize(x), 0, 0, 0.25F, 0.5F);
      for (size_t i = 0; i < x.size(); ++i) {
        const auto want = static_cast<float>(unary_reference(kind, x[i], 0.25, 0.5));
        // Gelu's own formula cancels in its negative tail, and the sigmoids' tails end at the normal floats.
        const double scale = std::abs(kind == kGelu || kind == kGeluTanh ? x[i] : want);
        const double floor = kind == kExp ? 3e-45 : (kind == kSilu ? 1e-36 : 2e-38);
        const bool agrees = y[i] == want || (std::isnan(want) && std::isnan(y[i])) ||
                            (std::isfinite(want) && std::abs(y[i] - want) <= 1e-6 * scale + floor);
        ASSERT_TRUE(agrees) << "kind " << int{number} << " of " << x[i] << ": " << y[i] << ", not " << want;
      }
    }
  });
}

TEST(Activation, SaturatesExactly) {
  for_each_target([](const Target& target) {
    const auto of = [&](UnaryKind kind, float x) {
      find_activation(kind, target.isa)(&x, &x, 1, 1, 0, 0, 0, 0);
      return x;
    };
    for (const float far : {200.0F, 1e30F}) {
      for (const UnaryKind kind : {kTanh, kErf, kSigmoid}) EXPECT_EQ(of(kind, far), 1);
      for (const UnaryKind kind : {kExp, kSigmoid, kSilu, kGelu, kGeluTanh}) EXPECT_EQ(of(kind, -far), 0);
    }
    EXPECT_EQ(of(kExp, 0), 1);
    EXPECT_EQ(of(kLog, 1), 0);
    EXPECT_EQ(of(kCos, 0), 1);
  });
}

TEST(Activation, WorksInPlaceOnPartsOfRows) {
  for_each_target([](const Target& target) {
    for (const int64_t columns : {1, 7, 16, 17, 65}) {
      const auto before = [](const Index& i) { return static_cast<double>(i[0] * 100 + i[1]); };
      const Tensor x({6, columns + 1});
      for_each_index(x.shape(), [&](const Index& i) { x.set(i, before(i)); });
      auto* data = static_cast<float*>(x.data());
      find_activation(kNeg, target.isa)(data, data, 6, columns, columns + 1, columns + 1, 0, 0);
      EXPECT_TRUE(matches(x, [&](const Index& i) { return i[1] < columns ? -before(i) : before(i); }));
    }
  });
}

double evaluate(const std::vector<fb::Instruction>& instructions, const std::vector<Tensor>& inputs,
                const Index& index) {
  double values[32];
  size_t count = 0;
  for (const Tensor& input : inputs) values[count++] = input.get(index);
  for (const fb::Instruction& instruction : instructions) {
    const double a = values[instruction.a()];
    if (instruction.is_binary()) {
      const double b = values[instruction.b()];
      const auto kind = static_cast<BinaryKind>(instruction.kind());
      values[count++] =
          kind == BinaryKind::kSub ? a - b : (kind == BinaryKind::kMul ? a * b : std::max(a, b));
    } else {
      values[count++] = unary_reference(static_cast<UnaryKind>(instruction.kind()), a, 0.25, 0.5);
    }
  }
  return values[count - 1];
}

/// Noise of this shape, at random transposed, sliced, reversed and, if allowed, broadcast.
Tensor random_view(const Shape& shape, bool may_broadcast, std::mt19937& engine) {
  std::vector<size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (engine() % 3 == 0) std::shuffle(order.begin(), order.end(), engine);
  Shape extents = shape;
  Shape stored(shape.size());
  Shape steps(shape.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (may_broadcast && engine() % 3 == 0) extents[axis] = 1;
    if (engine() % 8 == 0) steps[axis] = engine() % 2 == 0 ? 2 : -1;
    stored[order[axis]] = extents[axis] * std::abs(steps[axis]) + (engine() % 6 == 0 ? 1 : 0);
  }
  Tensor view = Tensor::random(stored).transposed(order);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    view = view.sliced(axis, steps[axis] < 0 ? extents[axis] - 1 : 0, extents[axis], steps[axis]);
  }
  return view.broadcast(shape);
}

void check(const std::vector<fb::Instruction>& instructions, const std::vector<Tensor>& inputs,
           const Tensor& y) {
  std::vector<double> expected;
  for_each_index(y.shape(), [&](const Index& i) { expected.push_back(evaluate(instructions, inputs, i)); });
  for_each_target([&](const Target& target) {
    for_each_index(y.shape(), [&](const Index& i) { y.set(i, NAN); });
    ASSERT_EQ(run(target, chain(instructions), inputs, {y}), "");
    size_t next = 0;
    EXPECT_TRUE(matches(
        y, [&](const Index&) { return expected[next++]; }, 1e-5));
  });
}

TEST(Chain, RunsRandomProgramsOnRandomLayouts) {
  std::mt19937 engine(1);
  const std::vector<Shape> shapes = {{},       {1},      {7},      {8},        {17},       {33},
                                     {1100},   {3, 0},   {5, 1},   {2, 3},     {400, 3},   {9, 8},
                                     {31, 15}, {37, 41}, {2, 700}, {40, 2, 2}, {3, 18, 9}, {2, 3, 2, 17}};
  for (size_t round = 0; round < 8 * shapes.size(); ++round) {
    SCOPED_TRACE(round);
    const Shape& shape = shapes[round % shapes.size()];
    std::vector<Tensor> inputs(1 + engine() % 4);
    for (Tensor& input : inputs) input = random_view(shape, true, engine);
    std::vector<fb::Instruction> instructions;
    for (size_t values = inputs.size(), end = values + 1 + engine() % 6; values < end; ++values) {
      const size_t other = engine() % values;
      const fb::Instruction choices[] = {unary(kTanh, values - 1),
                                         unary(kLeakyRelu, other),
                                         binary(BinaryKind::kSub, other, values - 1),
                                         binary(BinaryKind::kSub, values - 1, other),
                                         binary(BinaryKind::kMul, other, values - 1),
                                         binary(BinaryKind::kMax, values - 1, other)};
      instructions.push_back(choices[engine() % std::size(choices)]);
    }
    check(instructions, inputs, random_view(shape, false, engine));
  }
}

TEST(Chain, TakesTheMostInputsAndLiveValuesAcrossThreads) {
  std::vector<Tensor> inputs;
  std::vector<fb::Instruction> instructions;
  for (size_t i = 0; i < 8; ++i) inputs.push_back(Tensor::random({45, 50}).transposed({1, 0}));
  for (size_t i = 0; i < 12; ++i) instructions.push_back(unary(i < 8 ? kAtan : kSilu, i % 8));
  for (size_t i = 0; i < 12; ++i) instructions.push_back(binary(BinaryKind::kSub, 19 + i, 8 + i));
  check(instructions, inputs, Tensor({50, 45}));
  check({unary(kAtan, 0)}, {Tensor::random({3001})}, Tensor({3001}));
}

TEST(Chain, LeavesTheNeighboursOfASlicedOutput) {
  for_each_target([](const Target& target) {
    for (const int64_t columns : {1, 3, 9, 17}) {
      const Tensor x = Tensor::random({5, columns});
      const Tensor whole({5, columns + 2});
      ASSERT_EQ(run(target, chain({binary(BinaryKind::kAdd, 0, 0)}), {x}, {whole.sliced(1, 1, columns)}), "");
      EXPECT_TRUE(matches(whole, [&](const Index& i) {
        return i[1] == 0 || i[1] > columns ? NAN : 2 * x.get({i[0], i[1] - 1});
      }));
    }
  });
}

TEST(Chain, RefusesMalformedSteps) {
  const Tensor x = Tensor::random({4});
  const auto refuses = [](const std::vector<fb::Instruction>& instructions,
                          const std::vector<Tensor>& inputs) {
    return run(kPlainTarget, chain(instructions), inputs, {Tensor({4})}).find("damaged") != std::string::npos;
  };
  EXPECT_TRUE(refuses({}, {x}));
  EXPECT_TRUE(refuses(std::vector(25, unary(kAbs, 0)), {x}));
  EXPECT_TRUE(refuses({unary(kAbs, 0)}, {}));
  EXPECT_TRUE(refuses({unary(kAbs, 0)}, std::vector(9, x)));
  EXPECT_TRUE(refuses({unary(kAbs, 0)}, {x, Tensor()}));
  EXPECT_TRUE(refuses({unary(kAbs, 0)}, {Tensor({3})}));
  EXPECT_TRUE(refuses({unary(kAbs, 0)}, {Tensor({4}, DType::kInt32)}));
  EXPECT_TRUE(refuses({unary(kAbs, 1)}, {x}));
  EXPECT_TRUE(refuses({binary(BinaryKind::kAdd, 0, 1)}, {x}));
  EXPECT_TRUE(refuses({unary(kNot, 0)}, {x}));
  EXPECT_TRUE(refuses({unary(UnaryKind::kCount, 0)}, {x}));
  EXPECT_TRUE(refuses({binary(BinaryKind::kXor, 0, 0)}, {x}));
}

}  // namespace
}  // namespace ferrule::cpu::test
