// The arithmetic of strided views, for constants and for buffers alike.
#pragma once

#include <optional>
#include <vector>

#include "ir/size.h"

namespace ferrule::ir {

/// A permutation of axes. As a memory order, it lists them from the outermost to the innermost.
using Order = std::vector<int>;

Order row_major(size_t rank);
Order inverse(const Order& order);

/// result[i] = items[order[i]].
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Order& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(items[static_cast<size_t>(axis)]);
  return result;
}

/// The strides that lay out `shape` in `order` with no gaps.
Shape dense_strides(const Shape& shape, const Order& order);

/// Axes [from_begin, from_end) of one shape hold the same elements as [to_begin, to_end) of another.
struct AxisGroup {
  size_t from_begin, from_end, to_begin, to_end;
};

/// The smallest such groups that can be shown, for two shapes with as many elements.
std::vector<AxisGroup> match_axes(const Shape& from, const Shape& to);

/// The strides under which a view's elements, in row-major order, take another shape. Nothing if it needs a
/// copy.
std::optional<Shape> reshape_strides(const Shape& from, const Shape& strides, const Shape& to);

}  // namespace ferrule::ir
