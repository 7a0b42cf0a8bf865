#include <algorithm>
#include <limits>

#include "backends/cpu/narrow_case.h"

namespace ferrule::cpu::test {
namespace {

using Form = fb::NarrowForm;
constexpr DType kCodeTypes[] = {DType::kUInt8, DType::kInt8};

Case matrix(int64_t rows, int64_t depth, int64_t columns) {
  return {{Axis{}, Axis{}, padded(rows, 1)}, depth, columns};
}

void check_floats(const Case& c, const NarrowOptions& options, int variant) {
  SCOPED_TRACE(::testing::PrintToString(c.x_shape()) + ", variant " + std::to_string(variant));
  const NarrowCase narrow(c, options);
  const EpilogueCase epilogue(c.y_shape(), variant);
  const Tensor expected = narrow.result(epilogue);
  for_each_target([&](const Target& target) {
    ASSERT_EQ(run(target, narrow.attributes(epilogue), narrow.inputs(epilogue), {epilogue.y}, c.paddings()),
              "");
    epilogue.check(expected);
  });
}

void check_sums(const Case& c, const NarrowOptions& options) {
  const NarrowCase narrow(c, options);
  const EpilogueCase epilogue(c.y_shape(), 0, DType::kInt32);
  const Tensor expected = narrow.sums();
  for_each_target([&](const Target& target) {
    ASSERT_EQ(run(target, narrow.attributes(epilogue), narrow.inputs(epilogue), {epilogue.y}, c.paddings()),
              "");
    epilogue.check(expected, 0);
  });
}

/// Variants 0, 2 and 8 are the epilogues that codes can have.
void check_codes(const Case& c, const NarrowOptions& options, DType dtype, int variant) {
  SCOPED_TRACE(::testing::PrintToString(c.x_shape()) + ", variant " + std::to_string(variant));
  const NarrowCase narrow(c, options);
  const EpilogueCase epilogue(c.y_shape(), variant, dtype);
  const double least = dtype == DType::kInt8 ? -128 : 0;
  const double zero = least + (variant == 0 ? 250 : 30);
  // Scales that reach the ends of the codes' range.
  std::vector<Tensor> inputs = narrow.inputs(epilogue);
  const Tensor& scales = inputs[narrow::kScales];
  for_each_index(scales.shape(), [&](const Index& i) { scales.set(i, scales.get(i) * 300); });
  const Tensor exact = narrow.result(epilogue);
  for_each_target([&](const Target& target) {
    fb::NarrowConvT conv = narrow.attributes(epilogue);
    conv.y_zero = static_cast<int>(zero);
    ASSERT_EQ(run(target, std::move(conv), inputs, {epilogue.y}, c.paddings()), "");
    const auto code = [&](double value) {
      return std::clamp(std::nearbyint(value) + zero, least, least + 255);
    };
    // Rounding in float32 may take a value that is next to a tie either way.
    constexpr double kNearATie = 1e-3;
    epilogue.check(tabulated(exact.shape(), DType::kFloat64,
                             [&](const Index& i) {
                               return std::clamp(epilogue.y.get(i), code(exact.get(i) - kNearATie),
                                                 code(exact.get(i) + kNearATie));
                             }),
                   0);
  });
}

/// Every height of a strip, ragged depths and columns, windows with padding, groups and several tasks.
std::vector<Case> shapes() {
  std::vector<Case> cases;
  for (int64_t rows = 1; rows <= 7; ++rows) cases.push_back(matrix(rows, 29 + 5 * rows, 13 * rows));
  cases.push_back({{Axis{}, padded(5, 3), padded(9, 3, 2)}, 3, 17});
  cases.push_back({{padded(2, 3), Axis{4, 3, 2, 2, 1, 1}, Axis{7, 9, 3, 1, 2, 4}}, 8, 9, 2});
  cases.push_back(matrix(130, 64, 40));
  cases.push_back(matrix(13, 128, 300));
  return cases;
}

TEST(NarrowConv, RoundsToBFloat16) {
  int variant = 0;
  for (const Case& c : shapes()) check_floats(c, {.form = Form::BFloat16}, variant++);
}

TEST(NarrowConv, QuantisesEachRowOfFloats) {
  int variant = 0;
  for (const Case& c : shapes()) {
    check_floats(c, {.has_zeros = variant % 2 == 1}, variant);
    ++variant;
  }
}

TEST(NarrowConv, KeepsARowsOutlierApartFromItsRange) {
  for (const bool has_zeros : {false, true}) {
    const Case c = matrix(26, 131, 70);
    const EpilogueCase epilogue(c.y_shape(), 1);
    const NarrowCase narrow(c, {.has_zeros = has_zeros});
    const std::vector<Tensor> inputs = narrow.inputs(epilogue);
    for (int64_t row = 0; row < 26; ++row) {
      if (row % 3 != 1) inputs[kInput].set({0, 0, 0, row, 130 - 5 * row}, row % 2 == 0 ? 150.25 : -300);
    }
    const Tensor expected = narrow.result(epilogue);
    for_each_target([&](const Target& target) {
      ASSERT_EQ(run(target, narrow.attributes(epilogue), inputs, {epilogue.y}, c.paddings()), "");
      epilogue.check(expected);
    });
  }
}

TEST(NarrowConv, ExpandsBytesAndNibbles) {
  int variant = 0;
  for (const Case& c : shapes()) {
    check_floats(c, {Form::Expanded, DType::kFloat32, variant % 2 == 0, variant % 3 * 8, variant % 4 < 2},
                 variant);
    ++variant;
  }
}

TEST(NarrowConv, MultipliesBlocksOfIntegers) {
  int variant = 0;
  for (const Case& c : shapes()) {
    const DType x_dtype = variant % 3 == 2 ? DType::kFloat32 : kCodeTypes[variant % 3];
    check_floats(c, {Form::Integers, x_dtype, true, 16, variant % 2 == 0}, variant);
    check_floats(c, {Form::Integers, x_dtype, false, 32}, variant++);
  }
}

TEST(NarrowConv, SumsCodesExactly) {
  bool has_zeros = false;
  for (const Case& c : shapes()) {
    for (const DType dtype : kCodeTypes) check_sums(c, {.x_dtype = dtype, .has_zeros = has_zeros});
    has_zeros = !has_zeros;
  }
}

TEST(NarrowConv, DoesNotSaturatePairsOfTheLargestCodes) {
  const Case c = matrix(7, 64, 16);
  const EpilogueCase epilogue(c.y_shape(), 0, DType::kInt32);
  const NarrowCase narrow(c, {.x_dtype = DType::kUInt8});
  std::vector<Tensor> inputs = narrow.inputs(epilogue);
  inputs[kInput] = Tensor::random(c.x_shape(), DType::kUInt8, 255, 256);
  inputs[kWeights] =
      tabulated(inputs[kWeights].shape(), DType::kUInt32, [](const Index&) { return 0x80808080U; });
  inputs[narrow::kTotals] = Tensor::random({16}, DType::kInt32, -128 * 64, -128 * 64 + 1);
  inputs[narrow::kOffsets] = inputs[narrow::kInputZeros] = Tensor();
  for_each_target([&](const Target& target) {
    ASSERT_EQ(run(target, narrow.attributes(epilogue), inputs, {epilogue.y}, c.paddings()), "");
    EXPECT_TRUE(matches(epilogue.y, [](const Index&) { return -128 * 255 * 64; }));
  });
}

TEST(NarrowConv, ScalesCodesByTheTensorOrByTheRow) {
  for (int variant = 0; variant < EpilogueCase::kVariants; ++variant) {
    const NarrowOptions options{
        .x_dtype = kCodeTypes[variant % 2], .has_zeros = variant % 3 == 0, .scales_each_row = variant < 5};
    check_floats(matrix(8 + variant, 36 + variant, 21), options, variant);
  }
}

TEST(NarrowConv, WritesCodes) {
  int index = 0;
  for (const Case& c : shapes()) {
    check_codes(c, {.x_dtype = kCodeTypes[index % 2], .has_zeros = index % 4 == 3}, kCodeTypes[index / 2 % 2],
                std::array{0, 2, 8}[index % 3]);
    ++index;
  }
}

TEST(NarrowConv, TakesDepthwiseCodes) {
  int index = 0;
  for (const auto& [size, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}, {2, 3}}) {
    for (const int channels : {7, 16, 40, 96}) {
      Case c = depthwise(padded(5 + index % 4, size, stride), padded(4 + index, size, stride), channels);
      c.batch = 1 + index % 2;
      const NarrowOptions options{Form::Depthwise, kCodeTypes[index / 2 % 2]};
      check_codes(c, options, kCodeTypes[index % 3 % 2], std::array{0, 2, 8}[index % 3]);
      check_floats(c, options, index++);
      check_sums(c, options);
    }
  }
  check_codes(depthwise(padded(40, 3), padded(40, 3), 32), {Form::Depthwise, DType::kUInt8}, DType::kUInt8,
              2);
}

TEST(NarrowConv, GivesNanForARowThatIsNotFiniteAndSparesTheOthers) {
  const Case c = matrix(8, 40, 20);
  const EpilogueCase epilogue(c.y_shape(), 0);
  const NarrowCase narrow(c, {});
  const Tensor expected = narrow.result(epilogue);
  const std::vector<Tensor> inputs = narrow.inputs(epilogue);
  inputs[kInput].set({0, 0, 0, 2, 39}, std::numeric_limits<double>::infinity());
  for (int64_t column = 0; column < 20; ++column) expected.set({0, 0, 0, 2, column}, std::nan(""));
  for_each_target([&](const Target& target) {
    ASSERT_EQ(run(target, narrow.attributes(epilogue), inputs, {epilogue.y}, c.paddings()), "");
    epilogue.check(expected);
  });
}

TEST(NarrowConv, RefusesMalformedSteps) {
  const Case c = matrix(5, 32, 20);
  const EpilogueCase epilogue(c.y_shape(), 0);
  const NarrowCase good(c, {Form::Integers, DType::kUInt8, true, 16, true});
  const auto error_with = [&](const std::function<void(fb::NarrowConvT&, std::vector<Tensor>&)>& damage) {
    fb::NarrowConvT conv = good.attributes(epilogue);
    std::vector<Tensor> inputs = good.inputs(epilogue);
    damage(conv, inputs);
    return run(kPlainTarget, std::move(conv), inputs, {epilogue.y}, c.paddings());
  };
  ASSERT_EQ(error_with([](auto&, auto&) {}), "");
  for (const int block : {-8, 0, 4, 8, 32})
    EXPECT_NE(error_with([&](auto& conv, auto&) { conv.block = block; }), "");
  for (const int form : {0, 1, 3, 4})
    EXPECT_NE(error_with([&](auto& conv, auto&) { conv.form = static_cast<Form>(form); }), "");
  for (const int groups : {-1, 0, 2, 3})
    EXPECT_NE(error_with([&](auto& conv, auto&) { conv.groups = groups; }), "");
  for (size_t operand = 0; operand < narrow::kOutput; ++operand)
    EXPECT_NE(error_with([&](auto&, auto& inputs) { inputs[operand] = Tensor({3}); }), "") << operand;
  for (const size_t operand :
       {size_t{kInput}, size_t{kWeights}, size_t{narrow::kBlockScales}, size_t{narrow::kTotals}})
    EXPECT_NE(error_with([&](auto&, auto& inputs) { inputs[operand] = Tensor(); }), "") << operand;
  EXPECT_NE(error_with([](auto& conv, auto&) { conv.has_nibbles = false; }), "");
  EXPECT_NE(error_with([](auto& conv, auto&) { conv.y_zero = 256; }), "");
  EXPECT_NE(error_with([](auto& conv, auto&) { conv.windows[2] = {2, 1, 1}; }), "");
  EXPECT_NE(error_with([](auto& conv, auto&) { conv.windows.pop_back(); }), "");
}

}  // namespace
}  // namespace ferrule::cpu::test
