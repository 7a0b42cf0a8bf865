// Axes, shapes and their checks, for the operators of every format.
#pragma once

#include <string_view>
#include <vector>

#include "ir/builder.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/sizes.h"

namespace ferrule::importing {

using ir::Shape;
using ir::Size;
using ir::Value;
using ir::Values;
using Integers = std::vector<int64_t>;

/// It has no upper bound, since the planner would set memory aside for one.
inline constexpr ir::Range kNotNegative = {0, kInt64Max};

/// Whether it is left out, or has no elements, which older files write in place of leaving it out.
bool is_absent(Value x);
/// The one element of `x`, with rank 0.
Value scalar_of(Value x, std::string_view what);

/// The elements of an integer input that must be known when compiling, such as axes.
Integers constant_integers(Value x, std::string_view what);
/// The elements of an integer input, which may be known only at run time.
Shape sizes_in(Value x, std::string_view what, ir::Range range = {});

/// Each counted from the first axis of `x`. Fails if one repeats.
Integers distinct_axes(Value x, Integers axes);
/// first, first + 1, ..., last - 1.
Integers axis_range(int64_t first, int64_t last);
/// The extents of axes [first, last) of `x`.
Shape extents(Value x, int64_t first, int64_t last);
Shape join(Shape a, const Shape& b);

void require_integers(Value x, std::string_view what);
void require_rank(Value x, int rank, std::string_view what);
void require_least_rank(Value x, int rank, std::string_view what);
/// That `x` broadcasts to `shape` without enlarging it.
void require_fits(Value x, const Shape& shape, std::string_view what);
/// The quotient, with a check that nothing remains. `message` has a {} for each of the two.
Size divide_evenly(ir::Builder& builder, const Size& size, const Size& divisor, std::string_view message);

/// Its elements along one axis, in row-major order.
Value in_a_row(Value x);
/// Appends axes of extent 1, until `x` has that rank.
Value with_trailing_axes(Value x, int rank);
/// 0, 1, ..., count - 1 along one axis of a tensor of the given rank, whose other extents are 1.
Value positions(ir::Builder& builder, const Size& count, int axis, int rank);

/// For formulas whose steps need more than 16 bits, or fractions: such floats as float32, integers as
/// float64.
Value widened(Value x);

}  // namespace ferrule::importing
