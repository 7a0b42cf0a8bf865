// The ways to add the products of two vectors whose 32-bit lanes each hold several narrow numbers.
//
// Highway 1.0.3 has no target with these instructions, and assembly needs none: only a core that has them is
// given the functions that use them.
#if defined(FERRULE_NARROW_DOTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_NARROW_DOTS_INL_H_
#undef FERRULE_NARROW_DOTS_INL_H_
#else
#define FERRULE_NARROW_DOTS_INL_H_
#endif

#include "backends/cpu/run/narrow/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

inline constexpr bool kHasByteDots =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON;
inline constexpr bool kHasBFloat16Dots = HWY_TARGET == HWY_AVX3;

/// A way has `row` and `weights`, which make each side ready once, and `add`. kRows is the height of a tile
/// that fits the registers.
struct WholeLanes {
  static constexpr int kRows = 6;
  using Side = Words;
  static HWY_INLINE Side row(Words lanes) { return lanes; }
  static HWY_INLINE Side weights(Words lanes) { return lanes; }
};

/// Signed weights, and rows that are signed on ARM and unsigned on x86.
struct NativeBytes : WholeLanes {
  using Sum = Words;
  static constexpr bool kTakesSignedRows = HWY_TARGET == HWY_NEON;
  static HWY_INLINE Sum add(Sum sum, [[maybe_unused]] Side x, [[maybe_unused]] Side w) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(x.raw), "x"(w.raw));
#elif HWY_TARGET == HWY_NEON
    asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(x.raw), "w"(w.raw));
#endif
    return sum;
  }
};

struct NativeBFloat16 : WholeLanes {
  using Sum = Vec;
  static HWY_INLINE Sum add(Sum sum, [[maybe_unused]] Side x, [[maybe_unused]] Side w) {
#if HWY_TARGET == HWY_AVX3
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
#endif
    return sum;
  }
};

struct WidenedBFloat16 {
  static constexpr int kRows = 4;
  using Sum = Vec;
  using Side = Bundle<2>;
  static HWY_INLINE Side row(Words lanes) {
    Side halves;
    halves[0] = hn::BitCast(kFloats, hn::ShiftLeft<16>(lanes));
    halves[1] = hn::BitCast(kFloats, hn::And(lanes, splat_word(-0x10000)));
    return halves;
  }
  static HWY_INLINE Side weights(Words lanes) { return row(lanes); }
  static HWY_INLINE Sum add(Sum sum, const Side& x, const Side& w) {
    return hn::MulAdd(x[1], w[1], hn::MulAdd(x[0], w[0], sum));
  }
};

/// Unsigned rows and signed weights. x86's multiplication of bytes saturates, so they are widened to 16 bits.
struct WidenedBytes {
  static constexpr int kRows = 4;
  static constexpr bool kTakesSignedRows = false;
  using Sum = Words;
#if HWY_TARGET <= HWY_SSSE3
  struct Side {
    Words even, odd;
  };
  static HWY_INLINE Side row(Words lanes) {
    const auto pairs = hn::BitCast(hn::Repartition<uint16_t, Integers>(), lanes);
    return {hn::And(lanes, splat_word(0x00FF00FF)), hn::BitCast(kWords, hn::ShiftRight<8>(pairs))};
  }
  static HWY_INLINE Side weights(Words lanes) {
    const auto pairs = hn::BitCast(hn::Repartition<int16_t, Integers>(), lanes);
    return {hn::BitCast(kWords, hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs))),
            hn::BitCast(kWords, hn::ShiftRight<8>(pairs))};
  }
  static HWY_INLINE Words add_pairs(Words x, Words w) {
#if HWY_TARGET == HWY_AVX3
    return {_mm512_madd_epi16(x.raw, w.raw)};
#elif HWY_TARGET == HWY_AVX2
    return {_mm256_madd_epi16(x.raw, w.raw)};
#else
    return {_mm_madd_epi16(x.raw, w.raw)};
#endif
  }
  static HWY_INLINE Sum add(Sum sum, const Side& x, const Side& w) {
    return sum + (add_pairs(x.even, w.even) + add_pairs(x.odd, w.odd));
  }
#else
  struct Side {
    Words bytes[4];
  };
  static HWY_INLINE Side row(Words lanes) {
    Side side = weights(lanes);
    FERRULE_UNROLLED(i, 4) side.bytes[i] = hn::And(side.bytes[i], splat_word(0xFF));
    return side;
  }
  static HWY_INLINE Side weights(Words lanes) {
    return {{signed_byte<0>(lanes), signed_byte<1>(lanes), signed_byte<2>(lanes), signed_byte<3>(lanes)}};
  }
  static HWY_INLINE Sum add(Sum sum, const Side& x, const Side& w) {
    FERRULE_UNROLLED(i, 4) sum = sum + x.bytes[i] * w.bytes[i];
    return sum;
  }
#endif
};

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
