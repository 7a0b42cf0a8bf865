// Users' operators, their passes and nested programs, through the public headers.
#include "ferrule/custom.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "ferrule/program_builder.hpp"
#include "support/real_time.h"

namespace ferrule::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Repeats a vector. It checks all that it relies on, since some tests damage the file.
const char* repeat_kernel(void* /*context*/, const ferrule_kernel_call* call) {
  if (call->input_count != 1 || call->output_count != 1 || call->attribute_count != 1 ||
      call->attributes[0].kind != FERRULE_ATTRIBUTE_INTEGER || call->inputs[0].dtype != FERRULE_FLOAT32)
    return "another schema";
  const std::span<const float> x = elements<float>(call->inputs[0]);
  const int64_t times = call->attributes[0].integers[0];
  if (x.empty() || call->outputs[0].shape[0] / std::ssize(x) != times) return "the sizes do not fit";
  auto* y = static_cast<float*>(call->outputs[0].data);
  for (int64_t i = 0; i < times; ++i) y = std::ranges::copy(x, y).out;
  return nullptr;
}

std::vector<custom::Type> repeat_sizes(std::span<const std::optional<custom::Type>> inputs,
                                       const custom::Attributes& attributes) {
  return {{inputs[0]->dtype, {inputs[0]->shape.at(0) * std::get<int64_t>(attributes.at("times"))}}};
}

/// -repeat(x), for up to 4 numbers.
Source repeating_source() {
  custom::register_operator({"test::repeat(Tensor x, int times=2) -> Tensor", repeat_sizes, repeat_kernel});
  ProgramBuilder builder;
  const auto x = builder.placeholder("x", {FERRULE_FLOAT32, {"n"}}, {{"n", {0, 4}}});
  builder.output({builder.call_operator("neg", {builder.call_operator("test::repeat", {x})})});
  return builder.get_program().source();
}

Program calling(const Program& inner) {
  ProgramBuilder builder;
  const auto x = builder.placeholder("x", {FERRULE_FLOAT32, {"m"}}, {{"m", {0, 4}}});
  builder.output({builder.call_getitem(builder.call_program(inner, {x}), 0)});
  return compile(std::array{builder.get_program().source()});
}

std::vector<float> answer_of(const Program& program, const std::vector<float>& x) {
  Instance instance(program);
  const std::array shape{std::ssize(x)};
  instance.run(std::array{view(x.data(), shape)});
  const std::span<const float> y = elements<float>(instance.output(0));
  return {y.begin(), y.end()};
}

Program reloaded(std::span<const std::byte> bytes, const std::vector<const ferrule_backend*>& backends) {
  const ferrule_load_options options{.struct_size = sizeof(options),
                                     .weight_check = FERRULE_CHECK_NO_WEIGHTS,
                                     .backends = backends.data(),
                                     .backend_count = backends.size()};
  return Program::load_memory(bytes, &options);
}

TEST(CustomOperator, RunsAndReportsItsKernelsFailure) {
  const Program program = compile(std::array{repeating_source()});
  EXPECT_THAT(answer_of(program, {1, 2}), ElementsAre(-1, -2, -1, -2));
  EXPECT_THAT([&] { answer_of(program, {}); },
              ThrowsMessage<Error>(HasSubstr("node \"repeat\" (test::repeat): the sizes do not fit")));
}

TEST(CustomOperator, IsCalledWithNoAllocationEvenInsideAnotherProgram) {
  Instance instance(calling(compile(std::array{repeating_source()})));
  const std::array<float, 4> x{};
  bool succeeded = true;
  const Hazards hazards = count_hazards([&] {
    for (const int64_t length : {1, 4, 2})
      succeeded &= instance.try_run(std::array{view(x.data(), {&length, 1})});
  });
  EXPECT_TRUE(succeeded);
  EXPECT_EQ(hazards, Hazards{});
}

TEST(CustomOperator, NeedsItsKernelAtLoadAlsoInsideAnotherProgram) {
  const Program outer = calling(compile(std::array{repeating_source()}));
  EXPECT_THAT([&] { Program::load_memory(outer.bytes()); },
              ThrowsMessage<Error>(HasSubstr("a kernel for the operator \"test::repeat\"")));
  const ferrule_backend* backend = nullptr;
  EXPECT_EQ(ferrule_kernel_backend_create("repeat", repeat_kernel, nullptr, nullptr, &backend, nullptr),
            FERRULE_INVALID_ARGUMENT);
  ASSERT_EQ(ferrule_kernel_backend_create("test::repeat", repeat_kernel, nullptr, nullptr, &backend, nullptr),
            FERRULE_OK);
  EXPECT_THAT(answer_of(reloaded(outer.bytes(), {backend}), {3}), ElementsAre(-3, -3));
  ferrule_kernel_backend_destroy(backend);
}

TEST(CustomOperator, ADamagedDescriptionIsRefused) {
  const Program program = calling(compile(std::array{repeating_source()}));
  // Each header, and the places of its words that are counts, kinds or magic.
  const std::pair<std::string_view, std::vector<size_t>> headers[] = {{"Fnested1", {0, 1}},
                                                                      {"Fkernel1", {0, 1, 2, 3, 5, 6, 7}}};
  for (const auto& [magic, words] : headers) {
    for (const size_t word : words) {
      for (const size_t byte : {0, 7}) {
        std::vector<std::byte> bytes(program.bytes().begin(), program.bytes().end());
        const auto sought = std::as_bytes(std::span(magic));
        const auto start = std::search(bytes.begin(), bytes.end(), sought.begin(), sought.end());
        ASSERT_NE(start, bytes.end());
        start[static_cast<ptrdiff_t>(8 * word + byte)] ^= std::byte{0xf0};
        EXPECT_THROW(answer_of(reloaded(bytes, custom::backends()), {1}), Error) << magic << " " << word;
      }
    }
  }
}

std::vector<custom::Value> repeat_by_tiling(const custom::Node& node, const custom::Rewriter& rewriter) {
  if (node.op() != "test::repeat") return {};
  const int64_t times = std::get<int64_t>(node.attributes().at("times"));
  return rewriter.call("aten::repeat", {*node.inputs()[0], custom::Argument::List(1, times)});
}

TEST(CustomPass, ReplacesAnOperatorSoThatNoKernelIsNeeded) {
  const Program program =
      custom::compile(std::array{repeating_source()}, {}, std::array{custom::Pass{"tile", repeat_by_tiling}});
  // Nor does a program inside another need any load option.
  const Program outer = calling(program);
  EXPECT_THAT(answer_of(Program::load_memory(outer.bytes()), {1, 2}), ElementsAre(-1, -2, -1, -2));
}

TEST(CustomPass, AnExceptionNamesThePassAndTheNode) {
  const custom::Pass pass{"broken", [](const custom::Node& node, const custom::Rewriter& /*rewriter*/) {
                            return std::vector{node.outputs().at(1)};
                          }};
  EXPECT_THAT(
      [&] {
        custom::compile(std::array{repeating_source()}, {}, {&pass, 1});
      },
      ThrowsMessage<Error>(HasSubstr("the pass \"broken\", at node \"repeat\" (test::repeat): ")));
}

}  // namespace
}  // namespace ferrule::test
