#include "backends/vulkan/run/dispatch.h"
#include "base/kinds.h"

namespace ferrule::vulkan {
namespace {

/// As shaders/typed.comp numbers them.
int class_of(DType dtype) {
  enum { kUnsigned, kSigned, kBool, kFloat, kBrainFloat };
  if (is_integer(dtype)) return is_signed_integer(dtype) ? kSigned : kUnsigned;
  return dtype == DType::kBool ? kBool : dtype == DType::kBFloat16 ? kBrainFloat : kFloat;
}

int64_t bits_of(DType dtype) { return 8 * static_cast<int64_t>(size_of(dtype)); }

}  // namespace

uint32_t costly_bit(bool is_binary, uint8_t kind) {
  constexpr int kFirstUnary = static_cast<int>(UnaryKind::kExp);
  constexpr int kFirstBinary = static_cast<int>(BinaryKind::kMod);
  constexpr int kUnaryBits = 25;
  static_assert(static_cast<int>(UnaryKind::kCount) == kFirstUnary + kUnaryBits, "a new kind needs a shader");
  if (is_binary)
    return kind >= kFirstBinary && BinaryKind{kind} <= BinaryKind::kPow
               ? 1U << (kind - kFirstBinary + kUnaryBits)
               : 0;
  using enum UnaryKind;
  const UnaryKind unary{kind};
  const bool is_cheap =
      unary < kExp || unary == kClamp || unary == kLeakyRelu || unary == kHardSigmoid || unary == kHardSwish;
  return is_cheap ? 0 : 1U << (kind - kFirstUnary);
}

Dispatch plan_chain(const Step& step) {
  Dispatch dispatch({Shader::kChain}, step.output, step.inputs);
  size_t count = 0;
  for (const fb::Instruction* each : *step.as<fb::Chain>().instructions()) {
    dispatch.variant.constants[0] |= costly_bit(each->is_binary(), each->kind());
    dispatch.set_entry(count++, each->kind() | (each->is_binary() ? 256 : 0), each->a() | each->b() << 8,
                       each->alpha(), each->beta());
  }
  dispatch.set_arguments(std::ssize(step.inputs), static_cast<int64_t>(count));
  dispatch.spread_over(dispatch.axes(step.output.rank));
  return dispatch;
}

Dispatch plan_typed(Family family, int kind, const Step& step) {
  Dispatch dispatch({Shader::kTyped, {static_cast<uint32_t>(family)}}, step.output, step.inputs);
  const DType from = step.inputs[0].dtype;
  dispatch.set_arguments(kind, class_of(from), bits_of(from), class_of(step.output.dtype),
                         bits_of(step.output.dtype));
  dispatch.spread_over(dispatch.axes(step.output.rank));
  return dispatch;
}

}  // namespace ferrule::vulkan
