#include <algorithm>

#include "backends/cpu/conv_case.h"

namespace ferrule::cpu::test {
namespace {

/// Stages in a row, with the result of running them one by one.
struct ChainCase {
  std::vector<Case> stages;
  uint8_t sliding;
  std::vector<EpilogueCase> epilogues;
  std::vector<Tensor> inputs;
  Tensor expected;

  ChainCase(std::vector<Case> cases, uint8_t sliding_stage, int variant)
      : stages(std::move(cases)), sliding(sliding_stage), inputs{Tensor::random(stages[0].x_shape())} {
    expected = inputs[0];
    for (const Case& c : stages) {
      const bool is_last = &c == &stages.back();
      // Only the last stage can have residuals.
      constexpr int kWithoutResiduals[] = {0, 2, 6, 8};
      const int own = is_last ? variant : kWithoutResiduals[(variant + epilogues.size()) % 4];
      const EpilogueCase& epilogue = epilogues.emplace_back(c.y_shape(), own);
      const Tensor filter = Tensor::random(c.filter_shape(), DType::kFloat32, -0.5, 0.5);
      const std::vector<Tensor> operands = epilogue.inputs({}, weights_operand(c, filter));
      inputs.insert(inputs.end(), operands.begin() + 1, operands.end() - (is_last ? 0 : 2));
      expected = expected_result(c, expected, filter, epilogue);
    }
  }

  fb::ConvChainT attributes() const {
    fb::ConvChainT chain;
    chain.sliding = sliding;
    for (size_t i = 0; i < stages.size(); ++i) {
      chain.stages.push_back(std::make_unique<fb::ConvT>(stages[i].attributes(epilogues[i])));
      if (i > 0) chain.channels.push_back(static_cast<int>(stages[i].x_shape().back()));
    }
    return chain;
  }

  void check() const {
    // The smaller cache holds bands of one row or two, and the larger the whole image.
    for (const int64_t cache_bytes : {8 << 10, 1 << 20}) {
      for_each_target([&](Target target) {
        target.core.l2_bytes = cache_bytes;
        ASSERT_EQ(run(target, attributes(), inputs, {epilogues.back().y}, stages[sliding].paddings()), "");
        epilogues.back().check(expected);
      });
    }
  }
};

Case pointwise(int64_t height, int64_t width, int64_t inputs, int64_t outputs) {
  return {{Axis{}, padded(height, 1), padded(width, 1)}, inputs, outputs};
}

ChainCase inverted_residual(int64_t height, int size, int stride, int variant, int64_t batch = 1) {
  const Case middle = depthwise(padded(height, size, stride), padded(9, size, stride), 20);
  std::vector stages{pointwise(height, 9, 5, 20), middle,
                     pointwise(middle.axes[1].outputs, middle.axes[2].outputs, 20, 7)};
  for (Case& stage : stages) stage.batch = batch;
  return {stages, 1, variant};
}

TEST(ConvChain, RunsInvertedResidualsInBandsWithEveryEpilogue) {
  for (int variant = 0; variant < EpilogueCase::kVariants; ++variant)
    inverted_residual(8 + variant, variant % 3 == 2 ? 5 : 3, 1 + variant % 2, variant).check();
}

TEST(ConvChain, SharesRowsAndImagesOut) {
  inverted_residual(150, 3, 1, 5).check();
  inverted_residual(61, 5, 2, 9, 2).check();
}

TEST(ConvChain, TakesAFullWindowAtEitherEnd) {
  const Case stem{{Axis{}, padded(21, 3, 2), padded(13, 3, 2)}, 3, 16};
  ChainCase({stem, depthwise(padded(11, 3), padded(7, 3), 16), pointwise(11, 7, 16, 8)}, 0, 3).check();
  const Case skipping{{Axis{}, Axis{20, 7, 2, 4, 1, 3}, Axis{6, 2, 3, 1, 2, 0}}, 12, 9};
  ChainCase({pointwise(20, 6, 4, 12), skipping}, 1, 4).check();
}

TEST(ConvChain, RefusesMalformedSteps) {
  const ChainCase good = inverted_residual(6, 3, 1, 0);
  const auto error_with = [&](const std::function<void(fb::ConvChainT&, std::vector<Tensor>&)>& damage) {
    fb::ConvChainT chain = good.attributes();
    std::vector<Tensor> inputs = good.inputs;
    damage(chain, inputs);
    return run(kPlainTarget, std::move(chain), inputs, {good.epilogues.back().y}, {0, 1, 1});
  };
  ASSERT_EQ(error_with([](auto&, auto&) {}), "");
  for (const int channels : {-1, 0, 19, 1 << 30})
    EXPECT_NE(error_with([&](auto& chain, auto&) { chain.channels[1] = channels; }), "");
  EXPECT_NE(error_with([](auto& chain, auto&) { chain.sliding = 3; }), "");
  EXPECT_NE(error_with([](auto& chain, auto&) { chain.stages.pop_back(); }), "");
  EXPECT_NE(error_with([](auto& chain, auto&) { chain.channels.pop_back(); }), "");
  EXPECT_NE(error_with([](auto& chain, auto&) { chain.stages[1]->transposed = true; }), "");
  EXPECT_NE(error_with([](auto& chain, auto&) { chain.stages[1]->windows[1] = {3, 0, 1}; }), "");
  EXPECT_NE(error_with([](auto& chain, auto&) { chain.stages[2]->windows.pop_back(); }), "");
  EXPECT_NE(error_with([](auto&, auto& inputs) { inputs.pop_back(); }), "");
  EXPECT_NE(error_with([](auto&, auto& inputs) { inputs[4] = Tensor(); }), "");
  EXPECT_NE(error_with([](auto&, auto& inputs) { inputs.back() = Tensor({1, 1, 5, 9, 7}); }), "");
  for (const Tensor& x : {Tensor(), Tensor({2, 1, 6, 9, 5}), Tensor({1, 1, 6, 9, 5}, DType::kInt8)})
    EXPECT_NE(error_with([&](auto&, auto& inputs) { inputs[0] = x; }), "");
}

}  // namespace
}  // namespace ferrule::cpu::test
