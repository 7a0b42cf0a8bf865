// Times one kernel on one thread, beside the peak of its instruction set.
#pragma once

#include <benchmark/benchmark.h>

#include <cstdint>
#include <vector>

#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu::bench {

/// A float32 view that is dense in row-major order.
Operand dense(const std::vector<int64_t>& shape);

struct TimedStep {
  fb::KernelUnion kernel;
  /// Float32 or absent, with no negative stride.
  std::vector<Operand> inputs;
  Operand output;
  std::vector<int64_t> sizes;
  double flops = 0;
  /// The second input comes from main memory on every call, as the weights of a large model do.
  bool has_cold_weights = false;
};

/// Runs the step on noise, under the instruction set that FERRULE_ISA names or else the best. The clock
/// drifts, so short rounds of the step alternate with measurements of the peak, and the counters are medians
/// over them.
void time_step(benchmark::State& state, const TimedStep& step);

}  // namespace ferrule::cpu::bench
