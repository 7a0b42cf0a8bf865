// The kernels that have no inputs: WriteSizes and Iota.
#include <cstring>
#include <new>
#include <type_traits>

#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kMaxWrittenSizes = 64;

struct SizesPlan {
  size_t bytes;
  std::byte elements[kMaxWrittenSizes * sizeof(int64_t)];
};

Execute prepare_sizes(const StepSetup& step, void* memory, Status& status) {
  const Operand& y = step.outputs[0];
  if ((!is_integer(y.dtype) && y.dtype != DType::kBool) || !y.is_dense())
    return malformed(status, "WriteSizes writes dense integers or bool");
  if (step.sizes.size() > kMaxWrittenSizes || y.count() != static_cast<int64_t>(step.sizes.size()))
    return malformed(status, "WriteSizes takes one size for each element, and at most 64");
  SizesPlan& plan = *new (memory) SizesPlan;
  plan.bytes = 0;
  visit_dtype(y.dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T> || std::is_same_v<T, Bool>) {
      for (const int64_t size : step.sizes) {
        const auto element = static_cast<T>(size);
        std::memcpy(plan.elements + plan.bytes, &element, sizeof(T));
        plan.bytes += sizeof(T);
      }
    }
  });
  return [](const void* prepared, const StepCall& call) {
    const auto& sizes = *static_cast<const SizesPlan*>(prepared);
    std::memcpy(call.data[0], sizes.elements, sizes.bytes);
    return true;
  };
}

Execute prepare_iota(const StepSetup& step, void* plan, Status& status) {
  const Operand& y = step.outputs[0];
  if (y.dtype != DType::kInt64 || y.rank != 1 || !y.is_unit(0))
    return malformed(status, "Iota writes a dense int64 vector");
  new (plan) int64_t(y.shape[0]);
  return [](const void* prepared, const StepCall& call) {
    const int64_t count = *static_cast<const int64_t*>(prepared);
    auto* numbers = call.operand<int64_t>(0);
    for (int64_t i = 0; i < count; ++i) numbers[i] = i;
    return true;
  };
}

}  // namespace

extern constexpr Kernel kWriteSizesKernel{sizeof(SizesPlan), 0, 1, prepare_sizes, nullptr};
extern constexpr Kernel kIotaKernel{sizeof(int64_t), 0, 1, prepare_iota, nullptr};

}  // namespace ferrule::cpu
