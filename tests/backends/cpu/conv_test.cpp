#include <array>
#include <limits>
#include <random>

#include "backends/cpu/conv_case.h"

namespace ferrule::cpu::test {
namespace {

TEST(Conv, FollowsTheWindowRuleForRandomWindows) {
  std::mt19937 engine(1);
  for (int i = 0; i < 120; ++i) check_conv(random_case(engine, fb::ConvWeights::Panels), i);
  for (int i = 0; i < 80; ++i) check_conv(random_case(engine, fb::ConvWeights::Depthwise), i);
}

TEST(Conv, TakesOtherNumbersWithPlainWeights) {
  std::mt19937 engine(2);
  for (int i = 0; i < 30; ++i) {
    Case c = random_case(engine, fb::ConvWeights::Plain);
    c.dtype = std::array{DType::kFloat64, DType::kInt16, DType::kInt32, DType::kInt64}[i % 4];
    check_conv(c, i * EpilogueCase::kVariants);
  }
}

TEST(Conv, WrapsIntegers) {
  const Case c{{}, 2, 1, 1, fb::ConvWeights::Plain, false, 1, DType::kInt8};
  const EpilogueCase epilogue(c.y_shape(), 0, c.dtype);
  const Tensor both = Tensor::of({1, 1, 1, 1, 2}, {100, -7}, c.dtype);
  ASSERT_EQ(run(kPlainTarget, c.attributes(epilogue), epilogue.inputs(both, both.transposed({0, 4, 1, 2, 3})),
                {epilogue.y}, c.paddings()),
            "");
  EXPECT_EQ(epilogue.y.get({0, 0, 0, 0, 0}), (100 * 100 + 7 * 7) % 256);
}

TEST(Conv, SlidesDepthwiseTilesAlongLinesOfEveryLength) {
  int variant = 0;
  for (const auto& [size, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {7, 1}}) {
    for (const int64_t length : {1, 3, 4, 5, 7, 8, 9, 10, 13, 17}) {
      const int channels = std::array{1, 7, 16, 17, 33}[variant % 5];
      check_conv(depthwise(padded(2, 3), padded((length - 1) * stride + size, size, stride), channels),
                 variant);
      variant += length == 17 ? 2 : 1;
    }
  }
  check_conv(depthwise({}, padded(45, 3), 130), 5);
}

TEST(Conv, StreamsThreeByThreeDepthwiseWindowsWithEveryEpilogue) {
  for (int variant = 0; variant < EpilogueCase::kVariants; ++variant) {
    check_conv(depthwise(padded(5, 3), padded(6, 3), 17), variant);
    check_conv(depthwise(padded(5, 3, 2), padded(11, 3, 2), 16), variant);
    Case transposed = depthwise(Axis{5, 3, 3, 1, 2, 4}, padded(7, 3), 16);
    transposed.transposed = true;
    check_conv(transposed, variant);
  }
  check_conv(depthwise(padded(3, 3), padded(37, 3), 128), 7);
  check_conv(depthwise(padded(2, 3), padded(7, 3), 256), 9);
  Case batched = depthwise(padded(5, 3), padded(6, 3), 16);
  batched.batch = 2;
  check_conv(batched, 2);
}

TEST(Conv, TakesDepthwiseWindowsOfFiveOverWholeImages) {
  for (int variant = 0; variant < EpilogueCase::kVariants; ++variant) {
    const int stride = 1 + variant % 2;
    check_conv(depthwise(padded(7 + variant, 5, stride), padded(14 - variant, 5, stride), 24 + variant),
               variant);
  }
}

TEST(Conv, FillsHalfAVectorOfOutputs) {
  int variant = 0;
  for (const int outputs : {5, 8, 24, 40, 72}) {
    for (const int inputs : {7, 16})
      check_conv({{Axis{}, padded(3, 1), padded(9, 1)}, inputs, outputs}, variant++);
    check_conv({{Axis{}, padded(3, 3), padded(15, 3)}, 6, outputs}, variant);
  }
}

TEST(Conv, GoesTapByTapOverFewPositions) {
  for (int variant = 0; variant < EpilogueCase::kVariants; ++variant) {
    check_conv({{Axis{}, Axis{}, padded(4, 3, 1 + variant % 2)}, 65, 64}, variant);
  }
  check_conv({{Axis{}, padded(2, 3), Axis{3, 5, 2, 1, 2, 2}}, 64, 70, 2, fb::ConvWeights::Panels, true}, 5);
}

TEST(Conv, WalksSmallGroupsTogether) {
  for (int variant = 0; variant < EpilogueCase::kVariants; ++variant) {
    check_conv({{Axis{}, padded(2, 3), padded(9, 3)}, 3, 5 + variant, 3}, variant);
    check_conv({{Axis{}, Axis{}, Axis{}}, 32, 16, 4}, variant);
  }
  check_conv({{Axis{}, Axis{12, 1, 12}, Axis{30, 7, 12, 1, 2, 1}}, 1, 9, 2}, 5);
}

TEST(Conv, TakesDotProductsForVeryFewOutputs) {
  for (const int outputs : {1, 2, 4})
    check_conv({{Axis{}, padded(3, 3), padded(21, 3)}, 11, outputs}, outputs + 3);
}

TEST(Conv, TakesSeveralPassesOverManyTaps) {
  for (int variant = 0; variant < EpilogueCase::kVariants; ++variant) {
    check_conv({{Axis{}, Axis{12, 1, 12}, Axis{30, 7, 12, 1, 2, 1}}, 1, 9}, variant);
  }
}

TEST(Conv, SplitsIntoBlocksAndTasks) {
  check_conv({{Axis{}, padded(24, 3), padded(20, 3)}, 12, 17}, 5);
  check_conv({{Axis{}, padded(4, 3), padded(5, 3)}, 50, 70, 2}, 4);
  check_conv({{Axis{}, Axis{}, Axis{150, 300, 4, 2, 1, 1}}, 30, 18, 1, fb::ConvWeights::Panels, true}, 1);
  check_conv(depthwise(padded(40, 5), padded(32, 5), 17), 2);
}

TEST(Conv, ReadsAnInputWithAnyStrides) {
  for (const Case& c :
       {Case{{Axis{}, padded(5, 3), padded(9, 3)}, 9, 5}, depthwise(padded(5, 3), padded(9, 3), 9),
        Case{{Axis{}, padded(5, 1), padded(9, 1)}, 9, 5}}) {
    check_conv(c, 1, Tensor::random({1, 1, 5, 9, 12}).sliced(4, 2, 9));
    check_conv(c, 2, Tensor::random({1, 1, 9, 5, 9}).transposed({0, 1, 3, 2, 4}).sliced(3, 8, 9, -1));
    check_conv(c, 3, Tensor::random({5, 1, 9}).broadcast(c.x_shape()));
  }
}

TEST(Conv, GivesTheEpilogueOfZeroForAnEmptyInput) {
  check_conv({{Axis{}, padded(3, 3), Axis{0, 4, 3, 1, 1, 1}}, 2, 5}, 1);
  check_conv({{Axis{}, padded(3, 3), padded(4, 3)}, 0, 5}, 2);
  check_conv(depthwise({}, Axis{0, 9, 3, 1, 1, 1}, 9), 5);
}

TEST(Conv, SpreadsNanAndInfinityOnlyThroughTheWindow) {
  for (const Case& c :
       {Case{{Axis{}, padded(5, 3), padded(12, 3)}, 9, 9}, depthwise(padded(5, 3), padded(12, 3), 9)}) {
    const Tensor x = Tensor::random(c.x_shape());
    x.set({0, 0, 0, 11, 8}, std::numeric_limits<double>::quiet_NaN());
    x.set({0, 0, 3, 4, 1}, std::numeric_limits<double>::infinity());
    for (int variant = 0; variant < 5; ++variant) check_conv(c, variant, x);
  }
}

TEST(Conv, TakesHugeStridesAndPadding) {
  constexpr int kHuge = std::numeric_limits<int>::max();
  for (const bool transposed : {false, true}) {
    for (const int64_t padding : {int64_t{kHuge}, int64_t{1} << 59, -(int64_t{1} << 59)}) {
      check_conv({{Axis{}, Axis{}, Axis{3, 4, 3, kHuge, kHuge, padding}},
                  2,
                  3,
                  1,
                  fb::ConvWeights::Panels,
                  transposed},
                 1);
    }
  }
}

TEST(Conv, RefusesMalformedSteps) {
  const Case good{{Axis{}, padded(4, 3), padded(4, 3)}, 2, 3, 2};
  const EpilogueCase epilogue(good.y_shape(), 0);
  const auto error_with = [&](const std::function<void(fb::ConvT&, std::vector<Tensor>&, Shape&)>& damage) {
    fb::ConvT conv = good.attributes(epilogue);
    std::vector<Tensor> inputs = epilogue.inputs(Tensor(good.x_shape()), Tensor({2, 1, 18, 16}));
    Shape paddings = good.paddings();
    damage(conv, inputs, paddings);
    return run(kPlainTarget, std::move(conv), inputs, {epilogue.y}, paddings);
  };
  ASSERT_EQ(error_with([](auto&, auto&, auto&) {}), "");
  for (const int groups : {-1, 0, 1, 3, 4}) {
    EXPECT_NE(error_with([&](auto& conv, auto&, auto&) { conv.groups = groups; }), "");
  }
  for (const fb::Window window :
       {fb::Window(0, 1, 1), {3, 0, 1}, {3, 1, -1}, {2, 1, 1}, {1 << 30, 1, 1 << 30}}) {
    EXPECT_NE(error_with([&](auto& conv, auto&, auto&) { conv.windows[2] = window; }), "");
  }
  for (const int kind : {1, 2, 3}) {
    EXPECT_NE(
        error_with([&](auto& conv, auto&, auto&) { conv.weights = static_cast<fb::ConvWeights>(kind); }), "");
  }
  for (const int64_t padding : {kInt64Min, kInt64Max}) {
    EXPECT_NE(error_with([&](auto&, auto&, auto& paddings) { paddings[1] = padding; }), "");
  }
  for (const Tensor& x :
       {Tensor(), Tensor({2, 1, 4, 4, 4}), Tensor({1, 4, 4, 4}), Tensor(good.x_shape(), DType::kInt32),
        Tensor(good.x_shape()).transposed({0, 1, 2, 4, 3})}) {
    EXPECT_NE(error_with([&](auto&, auto& inputs, auto&) { inputs[0] = x; }), "");
  }
  EXPECT_NE(error_with([](auto& conv, auto&, auto&) { conv.windows.pop_back(); }), "");
  EXPECT_NE(error_with([](auto&, auto&, auto& paddings) { paddings.pop_back(); }), "");
  EXPECT_NE(error_with([](auto&, auto& inputs, auto&) { inputs[2] = Tensor({5}); }), "");
}

}  // namespace
}  // namespace ferrule::cpu::test
