#include "compile/view.h"

#include <algorithm>

namespace ferrule {

using ir::Order;
using ir::Shape;
using ir::Size;

View View::transposed(const Order& order) const {
  return {buffer, dtype, offset, ir::permuted(shape, order), ir::permuted(strides, order)};
}

View View::sliced(int axis, const Size& start, const Size& count, const Size& step) const {
  View view = *this;
  Size& stride = view.strides[static_cast<size_t>(axis)];
  view.offset = offset + start * stride;
  view.shape[static_cast<size_t>(axis)] = count;
  stride = stride * step;
  return view;
}

View View::broadcast(const Shape& to) const {
  const size_t lead = to.size() - shape.size();
  View view{buffer, dtype, offset, to, Shape(lead)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    view.strides.push_back(shape[axis] == to[axis + lead] ? strides[axis]
                                                          : select(equal(shape[axis], 1), 0, strides[axis]));
  }
  return view;
}

View View::repeated(int axis, const Size& extent) const {
  View view = *this;
  view.shape.insert(view.shape.begin() + axis, extent);
  view.strides.insert(view.strides.begin() + axis, 0);
  return view;
}

std::optional<View> View::reshaped(const Shape& to) const {
  std::optional<Shape> new_strides = reshape_strides(shape, strides, to);
  if (!new_strides) return std::nullopt;
  return View{buffer, dtype, offset, to, std::move(*new_strides)};
}

bool View::is_dense() const {
  return is_same_as({buffer, dtype, offset, shape, dense_strides(shape, ir::row_major(shape.size()))});
}

bool View::is_same_as(const View& other) const {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != other.strides[axis]) return false;
  }
  return buffer == other.buffer && offset == other.offset;
}

Order View::order() const {
  const auto magnitude = [this](int axis) {
    const int64_t stride = strides[static_cast<size_t>(axis)].typical();
    return stride < 0 ? saturating_mul(stride, -1) : stride;
  };
  Order order = ir::row_major(shape.size());
  Order places = order;
  std::erase_if(places,
                [&](int axis) { return shape[static_cast<size_t>(axis)] == 1 || magnitude(axis) == 0; });
  Order sorted = places;
  std::ranges::stable_sort(sorted, std::ranges::greater(), magnitude);
  for (size_t i = 0; i < places.size(); ++i) order[static_cast<size_t>(places[i])] = sorted[i];
  return order;
}

}  // namespace ferrule
