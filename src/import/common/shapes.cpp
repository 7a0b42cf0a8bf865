#include "import/common/shapes.h"

#include <algorithm>

namespace ferrule::importing {

bool is_absent(Value x) { return !x || product(x.shape()) == 0; }

Value scalar_of(Value x, std::string_view what) {
  x.builder().require(equal(product(x.shape()), 1), fmt::format("{} must have one element, not {{}}", what),
                      {product(x.shape())});
  return reshape(x, {});
}

Integers constant_integers(Value x, std::string_view what) {
  require_integers(x, what);
  if (is_absent(x)) return {};
  if (const std::optional<Shape> sizes = known_sizes(x)) {
    if (std::optional<Integers> values = constant_extents(*sizes)) return std::move(*values);
  }
  // Through to_sizes, which refuses a broadcast of very many before it is spelled out.
  if (x.constant() != nullptr) return *constant_extents(to_sizes(x));
  unsupported(
      "{} must be known when compiling, but depend on an input: fix that input with --const or --shape",
      what);
}

Shape sizes_in(Value x, std::string_view what, ir::Range range) {
  require_integers(x, what);
  if (!constant_extents(x.shape())) {
    unsupported("the length of {} must be known when compiling, but is {}: fix it with --shape or --const",
                what, product(x.shape()));
  }
  Shape sizes = to_sizes(x, range);
  if (range.min == 0) {
    for (const Size& size : sizes) {
      x.builder().require_nonnegative(size, fmt::format("{} cannot hold {{}}, which is negative", what),
                                      {size});
    }
  }
  return sizes;
}

Integers distinct_axes(Value x, Integers axes) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = x.axis(*axis);
    if (std::find(axes.begin(), axis, *axis) != axis) fail("axis {} is given twice", *axis);
  }
  return axes;
}

Integers axis_range(int64_t first, int64_t last) {
  Integers axes;
  for (int64_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Shape extents(Value x, int64_t first, int64_t last) {
  Shape shape;
  for (int64_t axis = first; axis < last; ++axis) shape.push_back(x.extent(axis));
  return shape;
}

Shape join(Shape a, const Shape& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

void require_integers(Value x, std::string_view what) {
  if (!is_integer(x.dtype())) fail("{} must be integers, not {}", what, name_of(x.dtype()));
}

void require_rank(Value x, int rank, std::string_view what) {
  if (x.rank() != rank) fail("{} must have rank {}, but the shape is {}", what, rank, to_string(x.shape()));
}

void require_least_rank(Value x, int rank, std::string_view what) {
  if (x.rank() < rank)
    fail("{} must have rank {} or more, but the shape is {}", what, rank, to_string(x.shape()));
}

void require_fits(Value x, const Shape& shape, std::string_view what) {
  if (x.shape().size() > shape.size()) {
    fail("{} has the shape {}, which does not broadcast to {}", what, to_string(x.shape()), to_string(shape));
  }
  for (int back = 1; back <= x.rank(); ++back) {
    const Size& extent = x.extent(-back);
    const Size& target = shape.end()[-back];
    x.builder().require(either(equal(extent, 1), equal(extent, target)),
                        fmt::format("{} has the extent {{}} where 1 or {{}} is needed", what),
                        {extent, target});
  }
}

Size divide_evenly(ir::Builder& builder, const Size& size, const Size& divisor, std::string_view message) {
  Size quotient = floor_div(size, divisor);
  builder.require(equal(quotient * divisor, size), message, {size, divisor});
  return quotient;
}

Value in_a_row(Value x) { return reshape(x, {product(x.shape())}); }

Value with_trailing_axes(Value x, int rank) { return unsqueeze(x, axis_range(x.rank(), rank)); }

Value positions(ir::Builder& builder, const Size& count, int axis, int rank) {
  Shape shape(static_cast<size_t>(rank), 1);
  shape[static_cast<size_t>(axis)] = count;
  return reshape(iota(builder, count), shape);
}

Value widened(Value x) {
  if (is_integer(x.dtype())) return cast(x, DType::kFloat64);
  return is_half(x.dtype()) ? cast(x, DType::kFloat32) : x;
}

}  // namespace ferrule::importing
