#include <new>

#include "backends/cpu/run/movement/strided_copy.h"

namespace ferrule::cpu {
namespace {

Execute prepare(const StepSetup& step, void* plan, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  if (size_of(y.dtype) == 0 || x.dtype != y.dtype || !x.has_shape(y.extents()))
    return malformed(status, "Copy takes operands of one shape and type");
  (new (plan) StridedCopy)->assign(y.extents(), y.strides, x.strides, y.dtype, step.isa, step.threads);
  return [](const void* copy, const StepCall& call) {
    static_cast<const StridedCopy*>(copy)->run(call.data[1], call.data[0], call.pool);
    return true;
  };
}

}  // namespace

extern constexpr Kernel kCopyKernel{sizeof(StridedCopy), 1, 1, prepare, nullptr};

}  // namespace ferrule::cpu
