#include "import/common/movement.h"

#include <algorithm>
#include <cstdlib>

#include "import/common/formulas.h"

namespace ferrule::importing {
namespace {

/// Exporters write "to the end" as any large number.
constexpr int64_t kMeantAsEnd = 1'000'000'000;

/// Whether a position lies past an end of the axis, by its own account or under a check.
bool is_past_end(ir::Builder& builder, const Size& position, const Size& extent) {
  if (!position.is_constant() || extent.is_constant()) return false;
  const int64_t distance = std::abs(position.constant());
  if (distance < kMeantAsEnd) return false;
  if (distance < kBeyond) {
    builder.require(less(extent, distance), "a slice to {} was taken to span its axis, which has {} elements",
                    {position, extent});
  }
  return true;
}

/// A position counted from the axis's start. If it was not negative it is at most `high`, and else at least
/// `low`.
Size locate(ir::Builder& builder, const Size& position, const Size& extent, const Size& low,
            const Size& high) {
  if (is_past_end(builder, position, extent)) return position.constant() > 0 ? high : low;
  if (builder.is_nonnegative(position)) return builder.min(position, high);
  if (builder.is_nonnegative(-1 - position)) return builder.max(position + extent, low);
  return select(less(position, 0), max(position + extent, low), min(position, high));
}

/// Where a slice starts, and how far it goes.
struct Reach {
  Size start;
  Size length;
};

// A start past the end, or an end before the start, leaves nothing whether or not it is clamped. Leaving
// those clamps out gives x[1:] the length max(n - 1, 0), and x[-3:] the length min(n, 3).
Reach reach_forward(ir::Builder& builder, const Size& start, const Size& end, const Size& extent) {
  const auto is_near = [&](const Size& position) { return !is_past_end(builder, position, extent); };
  const auto from_end = [&](const Size& position) { return builder.is_nonnegative(-1 - position); };
  const Size stop = is_near(end) && from_end(end) ? extent + end : locate(builder, end, extent, 0, extent);
  const Size first = is_near(start) && from_end(start) ? extent - builder.min(-start, extent)
                                                       : locate(builder, start, extent, 0, extent);
  const bool unclamped = is_near(start) && builder.is_nonnegative(start);
  return {first, builder.max(stop - (unclamped ? start : first), 0)};
}

Reach reach_backward(ir::Builder& builder, const Size& start, const Size& end, const Size& extent) {
  const Size last = extent - 1;
  const Size first = start == -1 ? last : builder.min(locate(builder, start, extent, 0, last), last);
  return {builder.max(first, 0), builder.max(first - locate(builder, end, extent, -1, last), 0)};
}

/// Takes elements away, where the padding is negative.
Value crop(Value x, const Shape& before, const Shape& after) {
  ir::Builder& builder = x.builder();
  for (size_t axis = 0; axis < before.size(); ++axis) {
    const Size start = builder.max(-before[axis], 0);
    const Size removed = start + builder.max(-after[axis], 0);
    if (removed == 0) continue;
    const Size extent = x.shape()[axis];
    builder.require_nonnegative(extent - removed, "negative padding removes {} of {} elements",
                                {removed, extent});
    // As one term, since a product of several long sums grows too long.
    x = slice(x, static_cast<int64_t>(axis), start,
              removed.is_constant() ? extent - removed : max(extent - removed, 0));
  }
  return x;
}

Shape added_amounts(ir::Builder& builder, Shape amounts) {
  for (Size& amount : amounts) amount = builder.max(amount, 0);
  return amounts;
}

}  // namespace

Value slice_axis(Value x, int64_t axis, const Size& start, const Size& end, const Size& step) {
  ir::Builder& builder = x.builder();
  const Size& extent = x.extent(axis);
  builder.require(equal(equal(step, 0), 0), "a step is 0");
  const Size rises = less(0, step);
  const Reach up = rises != 0 ? reach_forward(builder, start, end, extent) : Reach{};
  const Reach down = rises != 1 ? reach_backward(builder, start, end, extent) : Reach{};
  const Size count = ceil_div(select(rises, up.length, down.length), max(max(step, -step), 1));
  // The cap changes nothing, but tells the planner that the slice is bounded wherever its input is.
  const bool needs_cap = count.range().max > extent.range().max;
  return slice(x, axis, select(rises, up.start, down.start), needs_cap ? min(count, extent) : count, step);
}

Values split_axis(Value x, int axis, const Shape& lengths) {
  Size total = 0;
  for (const Size& length : lengths) {
    x.builder().require_nonnegative(length, "a part would have the length {}", {length});
    total = total + length;
  }
  x.builder().require_equal(total, x.extent(axis), "the lengths add up to {}, but the axis has {} elements");
  Values parts;
  Size start = 0;
  for (const Size& length : lengths) {
    parts.push_back(slice(x, axis, start, length));
    start = start + length;
  }
  return parts;
}

Size remaining_extent(ir::Builder& builder, Shape from, const Shape& others) {
  // Equal factors cancel first, which keeps the formula simple.
  Size divisor = 1;
  for (const Size& extent : others) {
    if (const auto match = std::ranges::find(from, extent); match != from.end()) {
      from.erase(match);
    } else {
      divisor = divisor * extent;
    }
  }
  constexpr std::string_view kAmbiguous = "-1 stands for no one extent, since another extent is 0";
  if (divisor == 0) fail("{}", kAmbiguous);
  if (std::optional<Size> quotient = divide_exactly(product(from), divisor)) return *quotient;
  builder.require(less(0, divisor), kAmbiguous);
  return divide_evenly(builder, product(from), divisor,
                       "-1 stands for {} over {}, which is not a whole number");
}

Value tiled(Value x, const Shape& repeats) {
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const Size& count = repeats[static_cast<size_t>(axis)];
    if (count == 1) continue;
    const Shape before = extents(x, 0, axis);
    const Value copies =
        broadcast(unsqueeze(x, {axis}), join(join(before, {count}), extents(x, axis, x.rank())));
    x = reshape(copies, join(join(before, {count * x.extent(axis)}), extents(x, axis + 1, x.rank())));
  }
  return x;
}

Value pad_then_crop(Value x, const Shape& before, const Shape& after, PadKind kind, Value value) {
  return crop(pad(x, added_amounts(x.builder(), before), added_amounts(x.builder(), after), kind, value),
              before, after);
}

Value crop_then_pad(Value x, const Shape& before, const Shape& after, PadKind kind) {
  return pad(crop(x, before, after), added_amounts(x.builder(), before), added_amounts(x.builder(), after),
             kind);
}

Value diagonal_numbers(ir::Builder& builder, const Size& rows, const Size& columns) {
  const Value down = positions(builder, rows, 0, 2);
  return positions(builder, columns, 1, 2) - down;
}

Values coordinates_of(Value places, const Shape& shape) {
  Values coordinates(shape.size());
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    const Value extent = size_scalar(places.builder(), max(shape[axis], 1));
    const Value outer = places / extent;
    coordinates[axis] = places - outer * extent;
    places = outer;
  }
  coordinates[0] = places;
  return coordinates;
}

Value around_axis(Value x, int axis) {
  return reshape(x, {product(extents(x, 0, axis)), x.extent(axis), product(extents(x, axis + 1, x.rank()))});
}

Indexed index_elements(Value data, Value given, int axis) {
  require_rank(given, data.rank(), "the indices");
  // The indexed axes and the result's share the limit on ranks, so a high rank is first brought down.
  Shape spanned = given.shape();
  spanned[static_cast<size_t>(axis)] = data.extent(axis);
  if (2 * data.shape().size() > kMaxRank && spanned == data.shape()) {
    data = around_axis(data, axis);
    given = around_axis(given, axis);
    axis = 1;
  }
  Values indices;
  for (int a = 0; a < data.rank(); ++a)
    indices.push_back(a == axis ? given : positions(data.builder(), given.extent(a), a, data.rank()));
  return {data, indices};
}

Value add_up_blocks(Value columns, const SlidingBlocks& blocks) {
  ir::Builder& builder = columns.builder();
  const size_t axes = blocks.image.size();
  const Size block_size = product(blocks.block);
  builder.require_equal(columns.extent(2), product(blocks.counts),
                        "the input holds {} blocks, but the image {}");
  const Size channels =
      divide_evenly(builder, columns.extent(1), block_size, "{} rows do not make channels of {} each");
  Shape padded;
  Value in_block = builder.scalar(0, DType::kInt64);
  Value corner = in_block;
  for (size_t i = 0; i < axes; ++i) {
    padded.push_back(blocks.image[i] + blocks.pads[i] + blocks.pads[axes + i]);
    const Value extent = size_scalar(builder, padded.back());
    in_block =
        in_block * extent + flat_positions(builder, blocks.block, static_cast<int>(i)) * blocks.dilations[i];
    corner =
        corner * extent + flat_positions(builder, blocks.counts, static_cast<int>(i)) * blocks.strides[i];
  }
  const Size planes = columns.extent(0) * channels;
  const Value terms = reshape(is_half(columns.dtype()) ? widened(columns) : columns,
                              {planes, block_size, product(blocks.counts)});
  const Value sums =
      scatter(full(builder, {planes, product(padded)}, 0, terms.dtype()), terms,
              {positions(builder, planes, 0, 3), unsqueeze(in_block, {1}) + corner}, ScatterKind::kAdd);
  Value y = reshape(sums, join({columns.extent(0), channels}, padded));
  for (size_t i = 0; i < axes; ++i)
    y = slice(y, static_cast<int64_t>(2 + i), blocks.pads[i], blocks.image[i]);
  return cast(y, columns.dtype());
}

}  // namespace ferrule::importing
