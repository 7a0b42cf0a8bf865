// The ground that vector kernels stand on. A kernel's file is compiled once for each instruction set:
//
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "backends/cpu/run/<this file>.cpp"
//   #include <hwy/foreach_target.h>
//   #include "backends/cpu/run/simd-inl.h"
//
// Vector code goes in ferrule::cpu::HWY_NAMESPACE, and prepare, under HWY_ONCE, picks it with
// FERRULE_FOR_ISA. Vectors have 1, 4, 8 or 16 lanes.
#if defined(FERRULE_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_INL_H_
#undef FERRULE_SIMD_INL_H_
#else
#define FERRULE_SIMD_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "backends/cpu/run/isa.h"

#ifndef FERRULE_FOR_ISA
#if HWY_ARCH_X86_64
#define FERRULE_FOR_ISA(isa, ...)                              \
  ((isa) == ::ferrule::cpu::Isa::kAvx512 ? N_AVX3::__VA_ARGS__ \
   : (isa) == ::ferrule::cpu::Isa::kAvx2 ? N_AVX2::__VA_ARGS__ \
                                         : HWY_STATIC_DISPATCH(__VA_ARGS__))
#else
#define FERRULE_FOR_ISA(isa, ...) (static_cast<void>(isa), HWY_STATIC_DISPATCH(__VA_ARGS__))
#endif
#endif

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = static_cast<int64_t>(hn::MaxLanes(kFloats));

HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, kFloats, to); }

/// The first `count` lanes, 0 to kLanes, and zeros after them. Reads no further.
HWY_INLINE Vec load_first(const float* from, int64_t count) {
#if HWY_TARGET != HWY_AVX2 && HWY_TARGET != HWY_AVX3
  HWY_ALIGN float lanes[kLanes] = {};
  for (int64_t i = 0; i < kLanes; ++i) {
    if (i < count) lanes[i] = from[i];
  }
  return hn::Load(kFloats, lanes);
#else
  return hn::MaskedLoad(hn::FirstN(kFloats, static_cast<size_t>(count)), kFloats, from);
#endif
}

/// Writes the first `count` lanes, 0 to kLanes, and nothing else.
HWY_INLINE void store_first(Vec value, float* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(kFloats, static_cast<size_t>(count)), kFloats, to);
#else
  // AVX2's masked store takes dozens of cycles on AMD's cores.
  HWY_ALIGN float lanes[kLanes];
  hn::Store(value, kFloats, lanes);
  int64_t done = 0;
  HWY_UNROLL(5)
  for (int64_t piece = kLanes; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    __builtin_memcpy(to + done, lanes + done, static_cast<size_t>(piece) * sizeof(float));
    done += piece;
  }
#endif
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
