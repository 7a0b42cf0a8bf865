// The 16-bit floats, as storage: arithmetic on them is done in float. Narrowing rounds to nearest even.
#pragma once

#include <bit>
#include <cstdint>

namespace ferrule {

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  constexpr explicit BFloat16(float value) : bits(narrow(std::bit_cast<uint32_t>(value))) {}
  constexpr explicit operator float() const {
    return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
  }

 private:
  static constexpr uint16_t narrow(uint32_t wide) {
    const bool is_nan = (wide & 0x7FFFFFFFU) > 0x7F800000U;
    return static_cast<uint16_t>(is_nan ? (wide >> 16) | 0x40U
                                        : (wide + 0x7FFFU + ((wide >> 16) & 1U)) >> 16);
  }
};

struct Float16 {
  uint16_t bits;

  Float16() = default;
  constexpr explicit Float16(float value) : bits(narrow(std::bit_cast<uint32_t>(value))) {}

  constexpr explicit operator float() const {
    const uint32_t sign = static_cast<uint32_t>(bits & 0x8000U) << 16;
    const uint32_t magnitude = bits & 0x7FFFU;
    if (magnitude >= 0x7C00U) return std::bit_cast<float>(sign | 0x7F800000U | (magnitude << 13));
    if (magnitude >= 0x0400U) return std::bit_cast<float>(sign | ((magnitude << 13) + kBiasGap));
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }

 private:
  static constexpr uint32_t kBiasGap = (127U - 15U) << 23;

  static constexpr uint16_t narrow(uint32_t wide) {
    const uint32_t magnitude = wide & 0x7FFFFFFFU;
    uint32_t half = 0;
    if (magnitude > 0x7F800000U) {
      half = 0x7E00U;
    } else if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) {
      half = 0x7C00U;
    } else if (magnitude >= std::bit_cast<uint32_t>(0x1p-14F)) {
      half = (magnitude - kBiasGap + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
    } else {
      // Floats just above one half are 2^-24 apart, as subnormal halves are, so the addition does the
      // rounding.
      half = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    }
    return static_cast<uint16_t>(((wide >> 16) & 0x8000U) | half);
  }
};

}  // namespace ferrule
