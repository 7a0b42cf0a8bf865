// PyTorch's rules for axes and indices, for the operators that move elements.
#pragma once

#include "import/aten/operators.h"
#include "import/common/formulas.h"
#include "import/common/movement.h"

namespace ferrule::aten {

/// With one axis in the place of none, since a tensor of rank 0 answers to the axes 0 and -1.
Value with_an_axis(Value x);
Value as_flat(Value x);
/// The shape of `x`, with `extents` in the place of an axis.
Shape replacing_axis(Value x, int axis, const Shape& extents);
/// `first`, and then the other axes of `x` in their order.
ir::Order leading_with(Value x, const Integers& first);

/// Indices as int64, for an operator that does not count from the end: indexing with a negative one fails.
Value from_start(Value indices);
/// A bool tensor, or the uint8 that older models have in its place.
Value as_mask(Value mask);
/// For each axis of `x`, the positions along it of the elements that are not zero.
Values true_coordinates(Value x);

/// x[indices] as in NumPy, where an absent index keeps its axis and a mask stands for its true_coordinates().
struct Subscripts {
  Subscripts(Value x, const Values& given);

  /// The indexed axes, and an index for each.
  Integers axes;
  Values indices;
  /// Of the result.
  Shape shape;
  /// Takes what ir::Index gives to the result.
  ir::Order order;
};

/// What gather and scatter address: `given` along an axis, and along each of the others its own position.
Indexed along_axis(Value x, int64_t axis, Value given);

/// The diagonal of the matrices in two axes, as the last axis.
Value diagonal_of(Value x, int64_t offset, int64_t row_axis, int64_t column_axis);
/// Windows along an axis, whose elements are the last axis.
Value windows_of(Value x, int axis, const Size& size, const Size& step, const Size& dilation = 1);
/// `base` with `part`, converted to its type, in the place of a view that has just its shape.
Value replacing_view(Value base, const Tensor::View& view, Value part);

}  // namespace ferrule::aten
