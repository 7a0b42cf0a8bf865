// Products of the numbers other than float32.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu {

/// Sums are made in a type that never overflows: it wraps, or is a float.
template <class T>
using PlainSum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
PlainSum<T> plain_dot(const T* a, int64_t a_stride, const T* b, int64_t b_stride, int64_t count) {
  PlainSum<T> sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += PlainSum<T>{a[i * a_stride]} * b[i * b_stride];
  return sum;
}

/// `pick(T{})` with the type that computes `dtype`, or null if that is not float64 or an integer. Signed
/// integers that wrap have the same bits as unsigned ones.
template <class Pick>
Execute for_plain_type(DType dtype, const Pick& pick) {
  if (dtype == DType::kFloat64) return pick(double{});
  if (!is_integer(dtype)) return nullptr;
  switch (size_of(dtype)) {
    case 1:
      return pick(uint8_t{});
    case 2:
      return pick(uint16_t{});
    case 4:
      return pick(uint32_t{});
    default:
      return pick(uint64_t{});
  }
}

}  // namespace ferrule::cpu
