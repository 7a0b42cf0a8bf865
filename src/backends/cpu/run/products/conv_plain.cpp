#include "backends/cpu/run/products/conv.h"
#include "backends/cpu/run/products/plain.h"

namespace ferrule::cpu {
namespace {

/// One channel of one position. The offsets are those of its first tap.
template <class T>
T convolve_one(const ConvPlan& plan, const Region& region, const StepCall& call, int64_t x, int64_t weight) {
  const auto& [depths, heights, widths] = region.taps;
  PlainSum<T> sum = 0;
  for (int64_t d = 0; d < depths.count; ++d) {
    for (int64_t h = 0; h < heights.count; ++h) {
      const T* row = call.operand<const T>(kInput) + (x + d * depths.x_stride + h * heights.x_stride);
      const T* weights =
          call.operand<const T>(kWeights) + (weight + d * depths.weight_stride + h * heights.weight_stride);
      for (int64_t w = 0; w < widths.count; ++w) {
        sum += plain_dot(row + w * widths.x_stride, 1, weights + w * widths.weight_stride,
                         plan.weight_input_stride, plan.group_inputs);
      }
    }
  }
  return static_cast<T>(sum);
}

template <class T>
void convolve_region(const ConvPlan& plan, const Region& region, const StepCall& call) {
  region.for_each_line([&](const Offsets& line) {
    for (int64_t position = 0; position < region.line().count && !call.is_cancelled(); ++position) {
      const Offsets at = line + region.line().strides * position;
      for (int64_t channel = 0; channel < plan.groups * plan.group_outputs; ++channel) {
        call.operand<T>(kResult)[at.y + channel] =
            convolve_one<T>(plan, region, call, at.x + channel / plan.group_outputs * plan.group_inputs,
                            region.first_weight + channel * plan.weight_output_stride);
      }
    }
  });
}

template <class T>
bool convolve(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const ConvPlan*>(opaque);
  plan.for_each_task(call, [&](const Band& band, int64_t /*share*/) {
    for_each_region(plan.geometry, band,
                    [&](const Region& region) { convolve_region<T>(plan, region, call); });
  });
  return true;
}

}  // namespace

Execute plain_convolution(DType dtype) {
  return for_plain_type(dtype, []<class T>(T) -> Execute { return convolve<T>; });
}

}  // namespace ferrule::cpu
