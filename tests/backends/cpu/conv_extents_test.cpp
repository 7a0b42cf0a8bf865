// Convolutions whose extents are not those that a fast way counts on.
#include <cstddef>

#include "backends/cpu/conv_case.h"

namespace ferrule::cpu::test {
namespace {

TEST(ConvExtents, AChainPadsAnEmptyInnerResult) {
  // Enough weights for the first stage to fetch them ahead.
  constexpr int kChannels = 128;
  const Case first{{Axis{}, padded(6, 1), Axis{0, 0}}, kChannels, kChannels};
  const Case second = depthwise(padded(6, 3), Axis{0, 2, 3, 1, 1, 1}, kChannels);
  const Tensor filter = Tensor::random(second.filter_shape());
  const EpilogueCase epilogue(second.y_shape(), 1);
  const Tensor expected = expected_result(second, Tensor(second.x_shape()), filter, epilogue);

  std::vector<Tensor> inputs{Tensor(first.x_shape()),
                             weights_operand(first, Tensor::random(first.filter_shape())), Tensor(),
                             Tensor()};
  const std::vector<Tensor> last = epilogue.inputs({}, weights_operand(second, filter));
  inputs.insert(inputs.end(), last.begin() + 1, last.end());
  for_each_target([&](const Target& target) {
    fb::ConvChainT chain;
    chain.stages.push_back(std::make_unique<fb::ConvT>(first.attributes(EpilogueCase(second.y_shape(), 0))));
    chain.stages.push_back(std::make_unique<fb::ConvT>(second.attributes(epilogue)));
    chain.channels.push_back(kChannels);
    chain.sliding = 1;
    ASSERT_EQ(run(target, std::move(chain), inputs, {epilogue.y}, second.paddings()), "");
    epilogue.check(expected);
  });
}

TEST(ConvExtents, DerivedWeightsGoUnusedWhereTheirTilesGetNoScratch) {
  Case c{{Axis{}, padded(16, 3), padded(16, 3)}, 32, 8};
  c.may_transform = true;
  const EpilogueCase epilogue(c.y_shape(), 0);
  const fb::ConvT conv = c.attributes(epilogue);
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(fb::Conv::Pack(builder, &conv));
  std::vector<Operand> inputs;
  for (const Tensor& input :
       epilogue.inputs(Tensor(c.x_shape()), weights_operand(c, Tensor(c.filter_shape()))))
    inputs.push_back(input.operand());
  Operand y = epilogue.y.operand();
  const std::vector<int64_t> paddings = c.paddings();
  StepSetup step{flatbuffers::GetRoot<fb::Conv>(builder.GetBufferPointer()), inputs, {&y, 1}, paddings};

  const Kernel& kernel = *find_kernel(fb::Kernel::Conv);
  std::vector<std::max_align_t> plan(kernel.plan_bytes / sizeof(std::max_align_t) + 1);
  Status status;
  const Execute direct = prepare_step(kernel, step, plan.data(), status);
  ASSERT_NE(direct, nullptr);

  // The file claims that y may have a whole panel of channels.
  y.shape[4] = 16;
  const Derivation derivation = kernel.derivation(step);
  ASSERT_GT(derivation.bytes, 0);
  y.shape[4] = c.group_outputs;
  const std::vector<std::byte> derived(static_cast<size_t>(derivation.bytes));
  step.derived = {derived.data(), derivation.bytes, derivation.variant};
  EXPECT_EQ(scratch_bytes(kernel, step), 0);
  EXPECT_EQ(prepare_step(kernel, step, plan.data(), status), direct);
}

}  // namespace
}  // namespace ferrule::cpu::test
