// Questions that rules ask of a value. Each gives an absent or empty answer for an absent value, so they
// nest.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/ops.h"

namespace ferrule::passes {

/// x, if `value` is kind(x).
ir::Value operand_of(ir::Value value, UnaryKind kind);

using Pair = std::array<ir::Value, 2>;

/// The two operands, if `value` is that operation; and again swapped, if the operation commutes.
std::vector<Pair> operands_of(ir::Value value, BinaryKind kind);

/// Whether `value` is a constant filled with `number`, to within the digits that exporters write.
bool is_about(ir::Value value, double number);
bool is_about(double value, double number);

/// x, if `value` is x + `number`.
ir::Value minus_constant(ir::Value value, double number);

/// A value as a number times other values, looking through multiplications, and divisions by a number.
struct Factors {
  double coefficient = 1;
  ir::Values values;
};
Factors factors_of(ir::Value value);

/// x, if `value` is x * `number`, however that is written.
ir::Value over_constant(ir::Value value, double number);

/// `operand` as a vector over `axis` of `full`, if it is a constant that varies along that axis alone and
/// broadcasts to `full`'s shape.
ir::Value vector_along(ir::Value operand, ir::Value full, int axis);

}  // namespace ferrule::passes
