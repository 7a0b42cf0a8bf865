// One order for the elements of every type, so that the code that sorts is compiled once.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "base/dtype.h"

namespace ferrule::cpu {

/// Keys compare as their values do. NaN is above every number, and the two zeros are equal.
template <class T>
uint64_t sort_key(T value) {
  if constexpr (std::is_same_v<T, Bool>) {
    return value.byte != 0 ? 1 : 0;
  } else if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    constexpr int kSignPlace = 8 * sizeof(T) - 1;
    if (__builtin_isnan(value) != 0) return UINT64_MAX;
    const T without_negative_zero = value + T{0};
    Bits bits = 0;
    std::memcpy(&bits, &without_negative_zero, sizeof(bits));
    return bits ^ ((Bits{0} - (bits >> kSignPlace)) | Bits{1} << kSignPlace);
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<uint64_t>(int64_t{value}) ^ uint64_t { 1 } << 63;
  } else {
    return value;
  }
}

/// No two places are equal, so every way of sorting these gives what a stable sort would.
struct Ranked {
  uint64_t key;
  int64_t place;

  friend bool operator<(const Ranked& a, const Ranked& b) {
    return a.key != b.key ? a.key < b.key : a.place < b.place;
  }
};

}  // namespace ferrule::cpu
