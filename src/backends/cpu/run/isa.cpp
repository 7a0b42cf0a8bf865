#include "backends/cpu/run/isa.h"

#include <string_view>

namespace ferrule::cpu {
namespace {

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

}  // namespace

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

bool choose_isa(const char* name, Isa& isa, Status& status) {
  const std::string_view wanted = name != nullptr ? name : "";
  for (size_t i = 0; available_isa(i, isa); ++i) {
    if (wanted.empty() || wanted == name_of(isa)) return true;
  }
  status.fail(FERRULE_UNSUPPORTED, "FERRULE_ISA asks for ", Quoted{wanted}, ", but this machine has: ");
  for (size_t i = 0; available_isa(i, isa); ++i) status.add(i > 0 ? ", " : "", name_of(isa));
  return false;
}

}  // namespace ferrule::cpu
