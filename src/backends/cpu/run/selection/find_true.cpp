#include <new>

#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu {
namespace {

struct Plan {
  int64_t extent;
  int64_t stride;
};

bool execute(const void* prepared, const StepCall& call) {
  const auto [extent, stride] = *static_cast<const Plan*>(prepared);
  const auto* x = call.operand<const Bool>(0);
  auto* places = call.operand<int64_t>(1);
  int64_t count = 0;
  // Writing every place, and keeping only the true ones, leaves no branch to mispredict.
  for (int64_t i = 0; i < extent; ++i) {
    places[count] = i;
    count += x[i * stride] ? 1 : 0;
  }
  *call.operand<int64_t>(2) = count;
  return true;
}

Execute prepare(const StepSetup& step, void* plan, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& places = step.outputs[0];
  const Operand& count = step.outputs[1];
  if (x.dtype != DType::kBool || places.dtype != DType::kInt64 || count.dtype != DType::kInt64)
    return malformed(status, "FindTrue takes bool and gives int64");
  if (x.rank != 1 || !places.has_shape(x.extents()) || !places.is_unit(0) || count.rank != 0)
    return malformed(status, "FindTrue takes a vector, and gives a dense one as long, and a count");
  new (plan) Plan{x.shape[0], x.strides[0]};
  return execute;
}

}  // namespace

extern constexpr Kernel kFindTrueKernel{sizeof(Plan), 1, 2, prepare, nullptr};

}  // namespace ferrule::cpu
