// Slices, pads and other ways to move elements, for the operators of every format.
#pragma once

#include "base/limits.h"
#include "import/common/shapes.h"

namespace ferrule::importing {

/// Past either end of any axis, and small enough to compute with.
inline constexpr int64_t kBeyond = kMaxElements + 1;

/// As Python's x[start:end:step] along an axis. Constants are within ±kBeyond.
Value slice_axis(Value x, int64_t axis, const Size& start, const Size& end, const Size& step);
/// The lengths must add up to the axis.
Values split_axis(Value x, int axis, const Shape& lengths);

/// The extent that -1 stands for beside `others`, in a reshape of `from`.
Size remaining_extent(ir::Builder& builder, Shape from, const Shape& others);
/// One count for each axis.
Value tiled(Value x, const Shape& repeats);

// Negative padding takes elements away.
Value pad_then_crop(Value x, const Shape& before, const Shape& after, PadKind kind, Value value = {});
Value crop_then_pad(Value x, const Shape& before, const Shape& after, PadKind kind);

/// A matrix that holds each element's column less its row.
Value diagonal_numbers(ir::Builder& builder, const Size& rows, const Size& columns);
/// For row-major places in `shape`, which has axes: their positions along each.
Values coordinates_of(Value places, const Shape& shape);

/// The data, in the shape that the indices address.
struct Indexed {
  Value data;
  Values indices;
};

/// As [outer, axis, inner].
Value around_axis(Value x, int axis);
/// An index for each axis of the data: `given` along `axis`, and along the others its own position. Data of a
/// high rank may come back as around_axis() gives it.
Indexed index_elements(Value data, Value given, int axis);

/// Blocks that slide over an image. Each list has an entry for each of its axes.
struct SlidingBlocks {
  Shape image;
  Shape block;
  Shape counts;
  Integers strides;
  Integers dilations;
  /// Those before each axis, and then those after.
  Integers pads;
};

/// [N, C * block, blocks] gives [N, C, image...]. Where blocks overlap they are summed.
Value add_up_blocks(Value columns, const SlidingBlocks& blocks);

}  // namespace ferrule::importing
