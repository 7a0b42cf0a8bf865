#include "kernels/peak.h"

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdint>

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

/// Gives the bytes read. Four streams at once are read faster than one.
HWY_NOINLINE double read_through(std::span<const float> data, int64_t passes) {
  constexpr int64_t kStreams = 4;
  constexpr int64_t kLine = 16;
  const size_t skipped = -(reinterpret_cast<uintptr_t>(data.data()) / sizeof(float)) % kLine;
  const int64_t length = static_cast<int64_t>(data.size() - skipped) / (kStreams * kLine) * kLine;
  Bundle<kStreams> sums[] = {0.0F, 0.0F};
  for (int64_t pass = 0; pass < passes; ++pass) {
    for (int64_t i = 0; i < length; i += kLine) {
      FERRULE_UNROLLED(v, kLine / kLanes) {
        sums[v % 2] = sums[v % 2] + load_bundle<kStreams>(data.data() + skipped + i + v * kLanes, length);
      }
    }
  }
  float values[kStreams * kLanes];
  store_bundle(sums[0] + sums[1], values);
  benchmark::DoNotOptimize(values);
  return static_cast<double>(passes * kStreams * length) * sizeof(float);
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::bench {
namespace {

template <class Work>
double rate_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  const double amount = work();
  return amount / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

double measure_peak(Isa isa) {
  constexpr int64_t kRounds = 100'000;
  return rate_of([&] { return FERRULE_FOR_ISA(isa, multiply_and_add)(kRounds); });
}

double measure_bandwidth(Isa isa, std::span<const float> data) {
  constexpr int64_t kFloats = 4'000'000;
  return rate_of([&] { return FERRULE_FOR_ISA(isa, read_through)(data, kFloats / std::ssize(data) + 1); });
}

}  // namespace ferrule::cpu::bench
#endif
