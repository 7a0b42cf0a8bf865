#include "ir/strides.h"

#include <algorithm>
#include <numeric>

namespace ferrule::ir {

Order row_major(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order inverse(const Order& order) {
  Order result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[static_cast<size_t>(order[i])] = static_cast<int>(i);
  return result;
}

Shape dense_strides(const Shape& shape, const Order& order) {
  Shape strides(shape.size());
  Size stride = std::ranges::find(shape, Size(0)) == shape.end() ? 1 : 0;
  for (size_t i = order.size(); i-- > 0;) {
    const auto axis = static_cast<size_t>(order[i]);
    strides[axis] = stride;
    stride = stride * shape[axis];
  }
  return strides;
}

std::vector<AxisGroup> match_axes(const Shape& from, const Shape& to) {
  if (product(from) == 0 || product(to) == 0) return {{0, from.size(), 0, to.size()}};
  std::vector<AxisGroup> groups;
  size_t i = 0;
  size_t j = 0;
  while (i < from.size() || j < to.size()) {
    const size_t from_begin = i;
    const size_t to_begin = j;
    const bool from_is_one = i < from.size() && from[i] == 1;
    const bool to_is_one = j < to.size() && to[j] == 1;
    if (from_is_one || to_is_one) {
      i += from_is_one ? 1 : 0;
      j += to_is_one ? 1 : 0;
    } else {
      Size taken = i < from.size() ? from[i++] : 1;
      Size given = j < to.size() ? to[j++] : 1;
      while (taken != given && (i < from.size() || j < to.size())) {
        const bool taken_is_larger = taken.is_constant() && given.is_constant()
                                         ? taken.constant() > given.constant()
                                         : divide_exactly(taken, given).has_value();
        if (i == from.size() || (taken_is_larger && j < to.size())) {
          given = given * to[j++];
        } else {
          taken = taken * from[i++];
        }
      }
    }
    groups.push_back({from_begin, i, to_begin, j});
  }
  return groups;
}

std::optional<Shape> reshape_strides(const Shape& from, const Shape& strides, const Shape& to) {
  Shape result(to.size());
  if (product(from) == 0 || product(to) == 0) return result;
  for (const AxisGroup& group : match_axes(from, to)) {
    Size innermost;
    std::optional<Size> expected;
    for (size_t axis = group.from_end; axis-- > group.from_begin;) {
      if (from[axis] == 1) continue;
      if (!expected) innermost = strides[axis];
      if (expected && *expected != strides[axis]) return std::nullopt;
      expected = strides[axis] * from[axis];
    }
    for (size_t axis = group.to_end; axis-- > group.to_begin;) {
      result[axis] = innermost;
      innermost = innermost * to[axis];
    }
  }
  return result;
}

}  // namespace ferrule::ir
