// Pieces of the operators that are written as formulas over indexing.
#pragma once

#include <functional>

#include "import/common/shapes.h"
#include "ir/ops/indexing.h"
#include "ir/ops/reduce.h"

namespace ferrule::importing {

/// Returns `x` with that shape, however its own is written.
Value require_shape(Value x, const Shape& shape, std::string_view what);
/// Fails the call unless every element holds. Each {} in `message` stands for the next of `values`.
void require_everywhere(Value condition, std::string_view message, const Shape& values = {});
/// Integers as int64.
Value as_int64(Value x, std::string_view what);
/// The same, for indices that do not count from the end: one outside [0, count) fails the call.
Value checked_indices(Value x, const Size& count, std::string_view what);

/// For each element of `shape`, in row-major order, its position along `axis`.
Value flat_positions(ir::Builder& builder, const Shape& shape, int axis);

/// `cache` [B, M, T, E] with the rows `update` [B, M, S, E] put at `places` [B, S] of axis 2.
Value write_rows(Value cache, Value update, Value places);

/// Calls `step` at run time with 0, 1, ..., count - 1, each an int64 of rank 0, and with what the last call
/// gave. Returns what the last gives.
Values carry_through(const Size& count, const Values& initial,
                     const std::function<Values(Value position, const Values& carried)>& step);
/// A tensor that is computed one position of its first axis at a time, so that little memory is in use.
Value stack_computed(ir::Builder& builder, const ir::Type& type, const std::function<Value(Value)>& item);

}  // namespace ferrule::importing
