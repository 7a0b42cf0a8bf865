#include "backends/cpu/run/products/epilogue.h"

#include "base/kinds.h"

namespace ferrule::cpu {
namespace {

bool is_absent_or_rows(const Operand& operand, std::span<const int64_t> shape) {
  return !operand.present() ||
         (operand.dtype == DType::kFloat32 && operand.has_shape(shape) && operand.is_unit(shape.size() - 1));
}

Activation::Kind way_to_apply(UnaryKind kind) {
  switch (kind) {
    case UnaryKind::kIdentity:
      return Activation::kNone;
    case UnaryKind::kRelu:
      return Activation::kRelu;
    case UnaryKind::kClamp:
      return Activation::kClamp;
    case UnaryKind::kLeakyRelu:
      return Activation::kLeakyRelu;
    default:
      return Activation::kCalled;
  }
}

}  // namespace

bool prepare_epilogue(const StepSetup& step, const fb::Epilogue& epilogue, Activation& activation) {
  const std::span<const int64_t> shape = step.outputs[0].extents();
  const fb::Activation& asked = *epilogue.activation();
  if (!is_absent_or_rows(step.inputs[kBias], shape.last(1)) ||
      !is_absent_or_rows(step.inputs[kSlope], shape.last(1)) ||
      !is_absent_or_rows(step.inputs[kBefore], shape) || !is_absent_or_rows(step.inputs[kAfter], shape) ||
      asked.kind() >= static_cast<uint8_t>(UnaryKind::kCount)) {
    return false;
  }
  const auto kind = static_cast<UnaryKind>(asked.kind());
  activation = {step.inputs[kSlope].present() ? Activation::kPRelu : way_to_apply(kind), asked.alpha(),
                asked.beta()};
  if (activation.kind != Activation::kCalled) return true;
  activation.function = find_activation(kind, step.isa);
  return activation.function != nullptr;
}

}  // namespace ferrule::cpu
