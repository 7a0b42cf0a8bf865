// Every unary function of floats, on a block of rows.
#pragma once

#include <cstdint>

#include "backends/cpu/run/isa.h"
#include "base/kinds.h"

namespace ferrule::cpu {

/// The strides lead from one row to the next. y may be x itself, with the same stride.
using ActivationFunction = void (*)(const float* x, float* y, int64_t rows, int64_t columns, int64_t x_stride,
                                    int64_t y_stride, float alpha, float beta);

/// Null for a kind that takes no floats, and for a number that names no kind.
ActivationFunction find_activation(UnaryKind kind, Isa isa);

/// About how many cycles the function spends on 16 elements.
int64_t activation_cycles(UnaryKind kind);

}  // namespace ferrule::cpu
