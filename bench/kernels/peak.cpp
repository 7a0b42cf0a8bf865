#include "kernels/peak.h"

#include <benchmark/benchmark.h>

#include <chrono>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/peak.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/elementwise/bundle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

/// Gives the FLOPs done. The chains are enough to hide any core's latency, and few enough for 16 registers.
HWY_NOINLINE double multiply_and_add(int64_t rounds) {
  constexpr int64_t kChains = 12;
  float values[kChains * kLanes] = {};
  float half = 0.5F;
  benchmark::DoNotOptimize(values);
  benchmark::DoNotOptimize(half);
  const Vec factor = splat(half);
  Bundle<kChains> chains = load_bundle<kChains>(values);
  for (int64_t round = 0; round < rounds; ++round) {
    FERRULE_UNROLLED(i, kChains) chains[i] = hn::MulAdd(chains[i], factor, factor);
  }
  store_bundle(chains, values);
  benchmark::DoNotOptimize(values);
  return static_cast<double>(2 * rounds * kChains * kLanes);
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::bench {

double measure_peak(Isa isa) {
  constexpr int64_t kRounds = 100'000;
  const auto start = std::chrono::steady_clock::now();
  const double flops = FERRULE_FOR_ISA(isa, multiply_and_add)(kRounds);
  return flops / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace ferrule::cpu::bench
#endif
