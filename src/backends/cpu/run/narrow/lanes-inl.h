// Vectors of 32-bit integers, and the narrow numbers that go into their lanes and come out of them.
#if defined(FERRULE_NARROW_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_NARROW_LANES_INL_H_
#undef FERRULE_NARROW_LANES_INL_H_
#else
#define FERRULE_NARROW_LANES_INL_H_
#endif

#include <algorithm>
#include <cstring>

#include "backends/cpu/run/elementwise/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Floats>;
using Words = hn::Vec<Integers>;
inline constexpr Integers kWords;

HWY_INLINE Words splat_word(int32_t value) { return hn::Set(kWords, value); }
HWY_INLINE Words load(const int32_t* from) { return hn::LoadU(kWords, from); }
HWY_INLINE void store(Words value, int32_t* to) { hn::StoreU(value, kWords, to); }
HWY_INLINE Vec as_floats(Words bits) { return hn::BitCast(kFloats, bits); }
HWY_INLINE Words as_words(Vec bits) { return hn::BitCast(kWords, bits); }

/// Four bytes at any alignment, in each lane.
HWY_INLINE Words splat_bytes(const std::byte* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof(word));
  return splat_word(word);
}

template <int kIndex>
HWY_INLINE Words signed_byte(Words lanes) {
  return hn::ShiftRight<24>(hn::ShiftLeft<24 - 8 * kIndex>(lanes));
}

/// The low halves of the bytes, or the high ones.
template <int kHalf>
HWY_INLINE Words nibbles(Words lanes) {
  return hn::And(hn::ShiftRight<4 * kHalf>(lanes), splat_word(0x0F0F0F0F));
}

/// kLanes 8-bit integers.
template <class Byte>
HWY_INLINE Words load_bytes(const Byte* from) {
  return hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<Byte, Integers>(), from));
}

/// Takes codes to floats, less their zero point.
struct CodeReader {
  Words above;
  Vec shift;

  /// With kRounder's bits above it, a byte is a float that needs no conversion.
  HWY_INLINE CodeReader(bool is_signed, int32_t zero)
      : above(hn::Xor(as_words(splat(kRounder)), splat_word(is_signed ? 0x80 : 0))),
        shift(splat(kRounder + static_cast<float>(zero + (is_signed ? 0x80 : 0)))) {}

  template <bool kPartial>
  HWY_INLINE Vec read(const uint8_t* x, int64_t lanes) const {
    if (!kPartial || lanes == kLanes) return as_floats(hn::Xor(load_bytes(x), above)) - shift;
    uint8_t bytes[kLanes] = {};
    std::copy_n(x, lanes, bytes);
    return read<false>(bytes, kLanes);
  }
};

/// The lowest bits of the first `count` lanes.
template <class Narrow>
HWY_INLINE void store_narrow(Words lanes, Narrow* to, int64_t count = kLanes) {
  const hn::Rebind<Narrow, Integers> narrow;
  auto truncated = hn::TruncateTo(narrow, hn::BitCast(hn::RebindToUnsigned<Integers>(), lanes));
#if HWY_TARGET == HWY_AVX3
  // One instruction, where Highway takes two.
  if constexpr (sizeof(Narrow) == 1) truncated.raw = _mm512_maskz_cvtepi32_epi8(0xFFFF, lanes.raw);
#endif
  if (count == kLanes) return hn::StoreU(truncated, narrow, to);
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(truncated, hn::FirstN(narrow, static_cast<size_t>(count)), narrow, to);
#else
  Narrow all[kLanes];
  hn::StoreU(truncated, narrow, all);
  std::memcpy(to, all, static_cast<size_t>(count) * sizeof(Narrow));
#endif
}

/// round(clamp(x)) + zero, in the lowest bits. Halves go to even.
HWY_INLINE Words to_code(Vec x, Vec low, Vec high, int32_t zero) {
  return as_words(hn::Min(hn::Max(x, low), high) + splat(kRounder)) + splat_word(zero);
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
