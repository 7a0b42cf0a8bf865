// A convolution for a test, and its result straight from the definition.
#pragma once

#include <array>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "backends/cpu/epilogue_case.h"

namespace ferrule::cpu::test {

struct Axis {
  int64_t inputs = 1;
  int64_t outputs = 1;
  int size = 1;
  int stride = 1;
  int dilation = 1;
  int64_t padding = 0;
};

/// An axis that is padded alike at both ends.
inline Axis padded(int64_t inputs, int size, int stride = 1) {
  return {inputs, (inputs - 1) / stride + 1, size, stride, 1, size / 2};
}

struct Case {
  std::array<Axis, 3> axes;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
  int groups = 1;
  fb::ConvWeights weights = fb::ConvWeights::Panels;
  bool transposed = false;
  int64_t batch = 1;
  DType dtype = DType::kFloat32;
  bool may_transform = false;

  Shape x_shape() const {
    return {batch, axes[0].inputs, axes[1].inputs, axes[2].inputs, groups * group_inputs};
  }
  Shape y_shape() const {
    return {batch, axes[0].outputs, axes[1].outputs, axes[2].outputs, groups * group_outputs};
  }
  Shape filter_shape() const {
    return {axes[0].size, axes[1].size, axes[2].size, group_inputs, groups * group_outputs};
  }
  std::vector<int64_t> paddings() const { return {axes[0].padding, axes[1].padding, axes[2].padding}; }

  fb::ConvT attributes(const EpilogueCase& epilogue) const {
    fb::ConvT conv;
    for (const Axis& axis : axes) conv.windows.emplace_back(axis.size, axis.stride, axis.dilation);
    conv.groups = groups;
    conv.transposed = transposed;
    conv.weights = weights;
    conv.may_transform = may_transform;
    conv.epilogue = epilogue.attributes();
    return conv;
  }

  /// The pairs of a tap and an input that reach `output`, straight from the window's rule.
  std::vector<std::pair<int64_t, int64_t>> sources(size_t index, int64_t output) const {
    const Axis& axis = axes[index];
    std::vector<std::pair<int64_t, int64_t>> pairs;
    for (int64_t tap = 0; tap < axis.size; ++tap) {
      for (int64_t input = 0; input < axis.inputs; ++input) {
        const int64_t reached =
            (transposed ? input : output) * axis.stride + tap * axis.dilation - axis.padding;
        if (reached == (transposed ? output : input)) pairs.emplace_back(tap, input);
      }
    }
    return pairs;
  }
};

/// `filter` is [D, H, W, C / groups, O].
inline Tensor expected_result(const Case& c, const Tensor& x, const Tensor& filter,
                              const EpilogueCase& epilogue) {
  const std::vector<double> inputs = elements_of(x);
  const std::vector<double> weights = elements_of(filter);
  const int64_t outputs = c.groups * c.group_outputs;
  std::vector<double> sums;
  return epilogue.applied_to([&](const Index& i) {
    if (i[4] > 0) return sums[static_cast<size_t>(i[4])];
    sums.assign(static_cast<size_t>(outputs), 0);
    const auto heights = c.sources(1, i[2]);
    const auto widths = c.sources(2, i[3]);
    for (const auto& [td, d] : c.sources(0, i[1])) {
      for (const auto& [th, h] : heights) {
        for (const auto& [tw, w] : widths) {
          const int64_t place = ((i[0] * c.axes[0].inputs + d) * c.axes[1].inputs + h) * c.axes[2].inputs + w;
          const double* from = inputs.data() + place * c.groups * c.group_inputs;
          const double* tap =
              weights.data() + ((td * c.axes[1].size + th) * c.axes[2].size + tw) * c.group_inputs * outputs;
          double* sum = sums.data();
          for (int64_t k = 0; k < c.group_inputs * outputs; ++k) {
            sum[k % outputs] += from[k % outputs / c.group_outputs * c.group_inputs + k / outputs] * tap[k];
          }
        }
      }
    }
    return sums[0];
  });
}

inline Tensor weights_operand(const Case& c, const Tensor& filter) {
  if (c.weights == fb::ConvWeights::Plain) return filter.transposed({4, 3, 0, 1, 2});
  const int64_t groups = c.weights == fb::ConvWeights::Panels ? c.groups : 1;
  const int64_t columns = c.groups * c.group_outputs / groups;
  const int64_t rows = filter.operand().count() / (groups * columns);
  return Tensor::of({rows, groups, columns}, elements_of(filter)).transposed({1, 0, 2}).packed();
}

inline void check_conv(const Case& c, int variant, const Tensor& x) {
  SCOPED_TRACE(::testing::PrintToString(c.x_shape()) + ", variant " + std::to_string(variant));
  const double bound = is_float(c.dtype) ? 0.5 : 3;
  const Tensor filter = Tensor::random(c.filter_shape(), c.dtype, -bound, bound);
  const Tensor weights = weights_operand(c, filter);
  const EpilogueCase epilogue(c.y_shape(), variant, c.dtype);
  const Tensor expected = expected_result(c, x, filter, epilogue);
  for_each_target([&](const Target& target) {
    ASSERT_EQ(run(target, c.attributes(epilogue), epilogue.inputs(x, weights), {epilogue.y}, c.paddings()),
              "");
    epilogue.check(expected, c.dtype == DType::kFloat32 ? kProductTolerance : 1e-12);
  });
}

inline void check_conv(const Case& c, int variant) {
  check_conv(c, variant, Tensor::random(c.x_shape(), c.dtype, -2, 2));
}

inline Case depthwise(const Axis& height, const Axis& width, int channels) {
  return {{Axis{}, height, width}, 1, 1, channels, fb::ConvWeights::Depthwise};
}

/// Windows that hang over either end, or miss the input altogether.
inline Case random_case(std::mt19937& engine, fb::ConvWeights weights) {
  const auto draw = [&](int low, int high) { return low + static_cast<int>(engine() % (high - low + 1)); };
  Case c{{}, draw(1, 5), draw(1, 10), draw(1, 2), weights, draw(0, 1) == 1, draw(1, 2)};
  if (weights == fb::ConvWeights::Depthwise) {
    c.group_inputs = c.group_outputs = 1;
    c.groups = draw(1, 20);
  }
  const int rank = draw(1, 3);
  for (int i = 0; i < rank; ++i) {
    c.axes[static_cast<size_t>(2 - i)] = {draw(1, 18 / rank), draw(1, 12 / rank), draw(1, 4),
                                          draw(1, 4),         draw(1, 3),         draw(-2, 5)};
  }
  return c;
}

}  // namespace ferrule::cpu::test
