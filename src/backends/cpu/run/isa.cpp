#include "backends/cpu/run/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <string_view>

#include "platform/platform.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kKiB = 1024;

Isa best_isa() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return Isa::kBaseline;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return has_avx512 ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kBaseline;
#endif
}

void find_extensions([[maybe_unused]] Isa isa, Core& core) {
#if defined(__x86_64__)
  constexpr unsigned kExtendedFeatures = 7;
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (isa == Isa::kBaseline || __get_cpuid_count(kExtendedFeatures, 0, &a, &b, &c, &d) == 0) return;
  const bool has_avx512_vnni = (c >> 11 & 1) != 0;
  __get_cpuid_count(kExtendedFeatures, 1, &a, &b, &c, &d);
  const bool has_avx_vnni = (a >> 4 & 1) != 0;
  const bool has_avx512_bf16 = (a >> 5 & 1) != 0;
  core.sums_bytes = isa == Isa::kAvx512 ? has_avx512_vnni : has_avx_vnni;
  core.sums_bfloat16 = isa == Isa::kAvx512 && has_avx512_bf16;
#else
  core.sums_bytes = platform::has_neon_dot_products();
#endif
}

}  // namespace

Core core_for(Isa isa) {
  Core core;
  find_extensions(isa, core);
  // A virtual machine may report anything, and an L2 that is larger than this is shared between cores.
  if (const int64_t bytes = platform::cache_bytes(1))
    core.l1_bytes = std::clamp(bytes, 16 * kKiB, 128 * kKiB);
  if (const int64_t bytes = platform::cache_bytes(2))
    core.l2_bytes = std::clamp(bytes, 128 * kKiB, 2048 * kKiB);
  return core;
}

const char* name_of(Isa isa) {
  if (isa == Isa::kAvx512) return "avx512";
  return isa == Isa::kAvx2 ? "avx2" : "baseline";
}

bool available_isa(size_t index, Isa& isa) {
  const auto best = static_cast<size_t>(best_isa());
  if (index > best) return false;
  isa = static_cast<Isa>(best - index);
  return true;
}

bool choose_isa(const char* name, Isa& isa, Core& core, Status& status) {
  constexpr std::string_view kPlain = "-plain";
  const std::string_view asked = name != nullptr ? name : "";
  std::string_view wanted = asked;
  if (wanted.ends_with(kPlain)) wanted.remove_suffix(kPlain.size());
  for (size_t i = 0; available_isa(i, isa); ++i) {
    if (!asked.empty() && wanted != name_of(isa)) continue;
    core = wanted != asked || wanted == name_of(Isa::kBaseline) ? Core() : core_for(isa);
    return true;
  }
  status.fail(FERRULE_UNSUPPORTED, "FERRULE_ISA asks for ", Quoted{asked}, ", but this machine has: ");
  for (size_t i = 0; available_isa(i, isa); ++i) status.add(i > 0 ? ", " : "", name_of(isa));
  return false;
}

}  // namespace ferrule::cpu
