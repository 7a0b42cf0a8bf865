// What both halves of the Vulkan backend agree on.
//
// A blob is a .fer file of one method, as the CPU's lowering writes it, and the run half has a shader for
// each of its steps. With fp16, a weight in panels may hold float16.
#pragma once

#include <algorithm>

#include "base/kinds.h"
#include "format/file.h"

namespace ferrule::vulkan {

inline constexpr size_t kMostIndexedAxes = 5;
inline constexpr size_t kMostResizedAxes = 8;

inline bool is_constant(const fb::Method& method, int tensor) {
  return tensor < 0 ||
         at(method.buffers(), at(method.tensors(), tensor)->buffer())->kind() == fb::BufferKind::Weight;
}

inline bool has_shader(const fb::Method& method, const fb::Step& step) {
  const auto& inputs = *step.inputs();
  const bool takes_floats = inputs.size() > 0 && inputs[0] >= 0 &&
                            DType{at(method.tensors(), inputs[0])->dtype()} == DType::kFloat32;
  using enum fb::Kernel;
  switch (step.kernel_type()) {
    case Copy:
    case Cast:
    case WriteSizes:
    case Iota:
    case Pad:
    case Compare:
    case Select:
    case Chain:
    case Softmax:
    case Norm:
    case PackPanels:
    case Dense:
    case Attention:
      return true;
    case Unary:
      return !takes_floats;
    case Binary:
      return !takes_floats && BinaryKind{step.kernel_as_Binary()->kind()} != BinaryKind::kPow;
    case Gather:
      return inputs.size() > 1 && inputs.size() <= kMostIndexedAxes + 1;
    case Reduce:
    case ArgReduce:
    case MatMul:
      return takes_floats;
    case Conv:
      return step.kernel_as_Conv()->weights() != fb::ConvWeights::Plain;
    case Pool:
      return takes_floats && step.outputs()->size() == 2 && step.outputs()->Get(1) < 0;
    case Resize:
      return takes_floats && step.kernel_as_Resize()->axes()->size() <= kMostResizedAxes &&
             std::all_of(inputs.begin() + 1, inputs.end(),
                         [&](int each) { return is_constant(method, each); });
    default:
      return false;
  }
}

/// What a verified method has that the run half lacks, or null.
inline const char* find_unsupported(const fb::Method& method) {
  if (method.segments()->size() != 1 || method.segments()->Get(0)->bindings()->size() > 0)
    return "a branch, or a size that depends on data";
  for (const fb::Tensor* tensor : *method.tensors()) {
    if (DType{tensor->dtype()} == DType::kFloat64) return "float64";
  }
  for (const fb::Step* step : *method.steps()) {
    if (step->kernel_type() > fb::Kernel::MAX) return "an unknown step";
    if (!has_shader(method, *step)) return fb::EnumNameKernel(step->kernel_type());
  }
  const auto is_fixed = [&](int size) { return at(method.sizes(), size)->op() == fb::SizeOp::Constant; };
  for (const fb::State* state : *method.states()) {
    const auto& shape = *state->current()->shape();
    if (state->delegate() >= 0 || !std::all_of(shape.begin(), shape.end(), is_fixed))
      return "a state that changes its shape";
  }
  return nullptr;
}

}  // namespace ferrule::vulkan
