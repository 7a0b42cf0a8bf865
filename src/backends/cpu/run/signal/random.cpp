// The generator is SplitMix64, whose n-th word needs none before it, so threads can share the work without
// changing the draws. Each word gives two.
#include <cmath>
#include <new>
#include <numbers>

#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu {
namespace {

struct Plan {
  bool normal;
  int64_t key_length;
  int64_t key_stride;
  int64_t count;
  int64_t tasks;
};

/// 2^64 over the golden ratio.
constexpr uint64_t kIncrement = 0x9E3779B97F4A7C15;

uint64_t scramble(uint64_t word) {
  word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
  word = (word ^ word >> 27) * 0x94D049BB133111EB;
  return word ^ word >> 31;
}

/// In [0, 1), from the low 24 bits, which a float holds exactly.
float fraction(uint64_t bits) { return static_cast<float>(static_cast<int32_t>(bits & 0xFFFFFF)) * 0x1p-24F; }

struct Pair {
  float first;
  float second;
};

/// By Box and Muller's transform. The radius takes 40 bits, with which the tails reach 7.4 deviations.
Pair normal_pair(uint64_t word) {
  const float above_zero = static_cast<float>(static_cast<int64_t>(word >> 24) + 1) * 0x1p-40F;
  const float radius = std::sqrt(-2 * std::log(above_zero));
  const float angle = 2 * std::numbers::pi_v<float> * fraction(word);
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

bool execute(const void* prepared, const StepCall& call) {
  const Plan& plan = *static_cast<const Plan*>(prepared);
  uint64_t stream = 0;
  for (int64_t i = 0; i < plan.key_length; ++i)
    stream = scramble(stream + kIncrement + scramble(call.operand<const uint64_t>(0)[i * plan.key_stride]));
  auto* y = call.operand<float>(1);
  const int64_t pairs = ceil_div(plan.count, 2);
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t /*thread*/) {
    const int64_t end = task_begin(task + 1, plan.tasks, pairs);
    for (int64_t i = task_begin(task, plan.tasks, pairs); i < end; ++i) {
      const uint64_t word = scramble(stream + static_cast<uint64_t>(i + 1) * kIncrement);
      const Pair pair = plan.normal ? normal_pair(word) : Pair{fraction(word), fraction(word >> 32)};
      y[2 * i] = pair.first;
      if (2 * i + 1 < plan.count) y[2 * i + 1] = pair.second;
    }
  });
  return true;
}

Execute prepare(const StepSetup& step, void* plan, Status& status) {
  const Operand& key = step.inputs[0];
  const Operand& y = step.outputs[0];
  if (key.dtype != DType::kInt64 || key.rank != 1 || y.dtype != DType::kFloat32 || !y.is_dense())
    return malformed(status, "Random takes an int64 vector, and gives dense float32");
  const bool normal = step.as<fb::Random>().normal();
  new (plan) Plan{normal, key.shape[0], key.strides[0], y.count(),
                  task_count(step.threads, y.count(), (normal ? 30 : 3) * y.count())};
  return execute;
}

}  // namespace

extern constexpr Kernel kRandomKernel{sizeof(Plan), 1, 1, prepare, nullptr};

}  // namespace ferrule::cpu
