#include "backends/cpu/run/products/conv_band.h"

namespace ferrule::cpu {

Operand dense_image(int64_t height, int64_t width, int64_t channels) {
  // Nothing bounds the other extents of an empty image, so strides made from them could overflow.
  if (height == 0 || width == 0) return {DType::kFloat32, kImageRank, {1, 1, height, width, channels}};
  return {DType::kFloat32,
          kImageRank,
          {1, 1, height, width, channels},
          {0, 0, saturating_mul(width, channels), channels, 1}};
}

Operand first_image(const Operand& images) {
  Operand image = images;
  if (image.present()) image.shape[0] = image.shape[1] = 1;
  return image;
}

bool BandedConv::prepare(const StepSetup& step, const ConvForm& form, Status& status) {
  execute_ = prepare_direct_conv(step, form, plan_, status);
  if (execute_ == nullptr) return false;
  const ConvAxis& depths = plan_.geometry.axes[1];
  return (!plan_.geometry.transposed && depths.size == 1 && depths.stride == 1 && depths.padding == 0) ||
         malformed(status, "a convolution in bands has two axes, and is not transposed") != nullptr;
}

Range BandedConv::inputs_of(Range outputs) const {
  const ConvAxis& axis = rows();
  if (outputs.begin >= outputs.end) return {0, 0};
  const auto inside = [&](int64_t row) { return std::clamp<int64_t>(row - axis.padding, 0, axis.inputs); };
  return {inside(outputs.begin * axis.stride),
          inside((outputs.end - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1)};
}

void BandedConv::run(void* (&operands)[kResult + 1], Range held, Range outputs) const {
  if (outputs.begin >= outputs.end) return;
  ConvPlan band = plan_;
  ConvAxis& axis = band.geometry.axes[kRowAxis];
  const int64_t first = outputs.begin * axis.stride - axis.padding;
  const int64_t start = std::clamp(first, held.begin, held.end);
  if (start < held.end)
    operands[kInput] = static_cast<float*>(operands[kInput]) + (start - held.begin) * axis.strides.x;
  axis.inputs = held.end - start;
  axis.outputs = outputs.end - outputs.begin;
  axis.padding = start - first;
  execute_(&band, {operands});
}

}  // namespace ferrule::cpu
