// Every binary function of floats, on a block of rows.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>

#include "backends/cpu/run/isa.h"
#include "base/kinds.h"

namespace ferrule::cpu {

/// The strides lead from one row to the next. y overlaps neither input.
using ArithmeticFunction = void (*)(const float* a, const float* b, float* y, int64_t rows, int64_t columns,
                                    int64_t a_stride, int64_t b_stride, int64_t y_stride);

/// The input, if any, that has one element for each row.
enum class Repeated : uint8_t { kNeither, kFirst, kSecond };

/// Null for a kind that takes no floats, and for a number that names no kind.
ArithmeticFunction find_arithmetic(BinaryKind kind, Repeated repeated, Isa isa);

/// About how many cycles the function spends on 16 elements.
int64_t arithmetic_cycles(BinaryKind kind);

/// The remainder that takes the divisor's sign.
template <std::floating_point T>
T floored_remainder(T a, T b) {
  const T remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(T{0}, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

}  // namespace ferrule::cpu
