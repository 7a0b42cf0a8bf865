// Functions of real numbers that the IR lacks, for the operators of every format. They take floats of 32 bits
// or more.
#pragma once

#include <functional>
#include <limits>

#include "import/common/shapes.h"

namespace ferrule::importing {

inline constexpr double kInfinite = std::numeric_limits<double>::infinity();

/// Of a float type.
double largest_finite(DType dtype);

/// log(1 + x) and exp(x) - 1, without their loss of digits near 0.
Value log_one_plus(Value x);
Value exp_minus_one(Value x);
/// x * tanh(softplus(x)).
Value mish_of(Value x);

Value log_add_exp(Value a, Value b);
/// The reduced axes stay.
Value log_sum_exp_over(Value x, const Integers& axes);

/// Each element becomes the join of those up to it along an axis. `combine(earlier, later)` is associative,
/// and works on one element of each of `xs` together.
Values running_joins(const Values& xs, int axis,
                     const std::function<Values(const Values& earlier, const Values& later)>& combine);
Value running_log_sum_exp(Value x, int axis);

/// For each of `shares` [B, M] in [0, 1), a class, whose chance is in proportion to `weights` [B, N].
Value classes_drawn(Value weights, Value shares);

/// Float32 draws times `scale` plus `shift`, in any float type.
Value rescaled_draws(Value draws, double scale, double shift, DType dtype);
/// Draws in [0, 1) as draws in [low, high).
Value draws_between(Value draws, double low, double high, DType dtype);

}  // namespace ferrule::importing
