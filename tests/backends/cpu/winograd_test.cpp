#include <limits>

#include "backends/cpu/conv_case.h"

namespace ferrule::cpu::test {
namespace {

Case transformable(const Axis& height, const Axis& width, int64_t inputs, int64_t outputs) {
  Case c{{Axis{}, height, width}, inputs, outputs};
  c.may_transform = true;
  return c;
}

Axis dilated(int64_t inputs, int size, int dilation) {
  return {inputs, inputs, size, 1, dilation, int64_t{size} / 2 * dilation};
}

/// One case on noise, which can be run with the transforms allowed or not.
struct Trial {
  Case c;
  Tensor x = Tensor::random(c.x_shape());
  Tensor filter = Tensor::random(c.filter_shape(), DType::kFloat32, -0.1, 0.1);

  std::vector<double> result(const Target& target, const EpilogueCase& epilogue, bool may_transform) const {
    fb::ConvT conv = c.attributes(epilogue);
    conv.may_transform = may_transform;
    EXPECT_EQ(run(target, std::move(conv), epilogue.inputs(x, weights_operand(c, filter)), {epilogue.y},
                  c.paddings()),
              "");
    return elements_of(epilogue.y);
  }
};

/// The result is right, and its last bits show that it came another way.
void check_transformed(const Case& c, int variant) {
  SCOPED_TRACE(::testing::PrintToString(c.x_shape()) + ", variant " + std::to_string(variant));
  const Trial trial{c};
  const EpilogueCase epilogue(c.y_shape(), variant);
  const Tensor expected = expected_result(c, trial.x, trial.filter, epilogue);
  for_each_target([&](const Target& target) {
    const std::vector<double> direct = trial.result(target, epilogue, false);
    EXPECT_FALSE(trial.result(target, epilogue, true) == direct);
    epilogue.check(expected);
  });
}

TEST(Winograd, TakesImagesWithEveryEpilogueAndRaggedEdges) {
  for (int variant = 0; variant < EpilogueCase::kVariants; ++variant)
    check_transformed(
        transformable(padded(15, 3), padded(14 + variant % 3, 3), 30 + variant % 4, 29 + variant), variant);
}

TEST(Winograd, TakesSmallImagesOfManyChannels) {
  check_transformed(transformable(padded(7, 3), padded(7, 3), 64, 80), 5);
}

TEST(Winograd, TakesBatchesAndImagesWithNoPadding) {
  Case c = transformable({14, 12, 3}, {14, 12, 3}, 32, 32);
  c.batch = 3;
  check_transformed(c, 3);
}

TEST(Winograd, TakesLongAndDilatedWindowsAlongOneAxis) {
  check_transformed(transformable({}, padded(101, 3), 64, 64), 1);
  check_transformed(transformable({}, dilated(120, 9, 10), 32, 32), 4);
  check_transformed(transformable({}, padded(90, 5), 64, 70), 7);
  check_transformed(transformable(padded(40, 9), padded(3, 1), 32, 48), 5);
}

TEST(Winograd, SharesBlocksOfTilesAndOfColumnsOut) {
  check_transformed(transformable(padded(44, 3), padded(44, 3), 24, 32), 2);
  check_transformed(transformable(padded(16, 3), padded(16, 3), 32, 140), 9);
}

TEST(Winograd, KeepsNanInfinityAndHugeValuesWithinTheirWindows) {
  using Limits = std::numeric_limits<double>;
  for (const double stray : {Limits::quiet_NaN(), -Limits::infinity(), 1e12}) {
    const Trial trial{transformable(padded(16, 3), padded(16, 3), 32, 32)};
    trial.x.set({0, 0, 9, 6, 3}, stray);
    const EpilogueCase epilogue(trial.c.y_shape(), 2);
    const Tensor expected = expected_result(trial.c, trial.x, trial.filter, epilogue);
    for_each_target([&](const Target& target) {
      trial.result(target, epilogue, true);
      epilogue.check(expected);
    });
  }
}

TEST(Winograd, LeavesOtherWindowsToTheDirectWay) {
  std::mt19937 engine(3);
  for (int i = 0; i < 30; ++i) {
    Case c = random_case(engine, fb::ConvWeights::Panels);
    c.may_transform = true;
    c.group_inputs += 8;
    c.group_outputs += 8;
    check_conv(c, i);
  }
}

}  // namespace
}  // namespace ferrule::cpu::test
