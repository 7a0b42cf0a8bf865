#include "ferrule/program_builder.hpp"

#include "support/graphs.h"

namespace ferrule::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;

Program compile_built(const AtenProgram& built) {
  const Source source = built.source();
  return compile({&source, 1});
}

/// y = x * weight + offset + total; total becomes y, and x its negation.
ProgramBuilder with_every_kind(IrMode mode) {
  ProgramBuilder builder(mode);
  const auto x = builder.placeholder("x", TensorSpec{FERRULE_FLOAT32, {2}});
  const auto weight = builder.placeholder("weight", view_of(floats({2, 3})), InputKind::kParameter);
  const auto total = builder.placeholder("total", view_of(floats({100, 200})), InputKind::kBuffer);
  const auto offset = builder.placeholder("offset", view_of(floats({10})), InputKind::kConstantTensor);
  const auto scaled = builder.call_operator("aten::mul.Tensor", {x, weight});
  const auto y = builder.call_operator("add", {builder.call_operator("add", {scaled, offset}), total});
  builder.output({y, builder.call_operator("neg", {x}), y},
                 {OutputKind::kBufferMutation, OutputKind::kUserInputMutation, OutputKind::kUserOutput},
                 {"total", "x", "y"});
  return builder;
}

TEST(ProgramBuilder, RunsEveryKindOfInputAndOutputInBothModes) {
  for (const IrMode mode : {IrMode::kEdge, IrMode::kAten}) {
    const ProgramBuilder builder = with_every_kind(mode);
    for (const AtenProgram& built : {builder.get_program(), builder.get_edge_program()}) {
      Instance instance(compile_built(built));
      EXPECT_THAT(call(instance, {floats({1, 2})}), ElementsAre(112, 216, -1, -2));
      EXPECT_THAT(call(instance, {floats({1, 0})}), ElementsAre(124, 226, -1, 0));
    }
  }
}

TEST(ProgramBuilder, GivesTheSignatureAndKeepsConstantsApart) {
  const AtenProgram built = with_every_kind(IrMode::kEdge).get_program();
  EXPECT_THAT(built.state_dict(), ElementsAre(Key("total"), Key("weight")));
  EXPECT_THAT(built.constants(), ElementsAre(Key("offset")));
  const ConstantInput weight = built.state_dict().at("weight");
  EXPECT_THAT(values_of({weight.bytes.data(), weight.dtype, 1, weight.shape.data(), nullptr}),
              ElementsAre(2, 3));
  EXPECT_EQ(built.input_specs().at(2).kind, InputKind::kBuffer);
  EXPECT_EQ(built.output_specs().at(1).target, "x");
  EXPECT_THAT(built.to_string(), HasSubstr("%mul: float32[2] = aten::mul.Tensor(%x, %weight)\n"));
}

TEST(ProgramBuilder, TakesArgumentsAsPythonWritesThem) {
  ProgramBuilder builder;
  const auto x = builder.placeholder("x", TensorSpec{FERRULE_FLOAT32, {"batch", 3}});
  const auto sums = builder.call_operator("aten.sum.dim_IntList", {x, {1}}, {{"keepdim", true}});
  EXPECT_THAT(sums.type().tensor.shape, ElementsAre(Extent("batch"), Extent(1)));
  const auto flat = builder.call_operator("view", {sums, {sums.type().tensor.shape[0]}});
  const auto capped = builder.call_operator("clamp", {flat, std::nullopt, 10.5});
  const auto whole = builder.call_operator("_to_copy", {capped}, {{"dtype", FERRULE_INT32}});
  const auto largest = builder.call_operator("aten.max.dim", {x, 0});
  EXPECT_EQ(largest.type().text, "(float32[3], int64[3])");
  builder.output({whole, builder.call_getitem(largest, 1), builder.call_operator("sum", {x, {}})});
  Instance instance(compile_built(builder.get_program()));
  EXPECT_THAT(call(instance, {ir::Tensor::from_reals({1, 2, 3, 0, 9, 9}, {2, 3})}),
              ElementsAre(6, 10, 0, 1, 1, 24));
}

TEST(ProgramBuilder, CopiesStridedValues) {
  std::vector<float> values{1, 2, 3, 4};
  const int64_t shape[] = {2};
  const int64_t strides[] = {2 * sizeof(float)};
  ProgramBuilder builder;
  builder.output(
      {builder.placeholder("w", {values.data(), FERRULE_FLOAT32, 1, shape, strides}, InputKind::kParameter)});
  values.assign(4, 0);
  Instance instance(compile_built(builder.get_program()));
  EXPECT_THAT(call(instance, {}), ElementsAre(1, 3));
}

TEST(ProgramBuilder, FailsOnTheSpotAndGoesOn) {
  ProgramBuilder builder;
  const auto x = builder.placeholder("x", TensorSpec{FERRULE_FLOAT32, {2}});
  const auto y = builder.placeholder("y", TensorSpec{FERRULE_FLOAT32, {3}});
  EXPECT_THAT(error_of([&] { builder.call_operator("add", {x, y}); }), HasSubstr("aten::add.Tensor"));
  EXPECT_THAT(error_of([&] {
                builder.placeholder("z", TensorSpec{FERRULE_FLOAT32, {-1}});
              }),
              HasSubstr("\"z\""));
  builder.output({builder.call_operator("cat", {{x, y}, 0})});
  Instance instance(compile_built(builder.get_program()));
  EXPECT_THAT(call(instance, {floats({1, 2}), floats({3, 4, 5})}), ElementsAre(1, 2, 3, 4, 5));
}

TEST(ProgramBuilder, ReportsEveryBreachOfTheEdgeDialect) {
  ProgramBuilder builder(IrMode::kEdge, {"silu"});
  const auto x = builder.placeholder("x", TensorSpec{FERRULE_FLOAT32, {2}});
  builder.output({builder.call_operator("relu_", {x}), builder.call_operator("square", {x}),
                  builder.call_operator("silu", {x})});
  EXPECT_THAT(error_of([&] { builder.get_program(); }),
              AllOf(HasSubstr("(aten::relu_) changes"), HasSubstr("(aten::square) is not a core"),
                    ::testing::Not(HasSubstr("silu"))));
}

}  // namespace
}  // namespace ferrule::test
