#include "import/aten/ops/places.h"

#include <algorithm>

#include "ir/ops/selection.h"

namespace ferrule::aten {
namespace {

/// False if it cannot be shown in so many steps.
bool is_never_negative(Value x, int steps) {
  if (!is_signed_integer(x.dtype())) return !is_float(x.dtype());
  if (x.constant() != nullptr)
    return std::ranges::all_of(x.constant()->compact().integers(), [](int64_t index) { return index >= 0; });
  if (const std::optional<Shape> sizes = known_sizes(x))
    return std::ranges::all_of(*sizes, [&](const Size& size) { return x.builder().is_nonnegative(size); });
  if (x.node() == nullptr || steps == 0) return false;
  const ir::Node& node = *x.node();
  if (node.as<ir::Iota>() != nullptr || node.as<ir::ArgReduce>() != nullptr) return true;
  if (node.as<ir::TopK>() != nullptr) return x.is(node.outputs[1]);
  const auto holds_of = [&](size_t input) { return is_never_negative(node.input(input), steps * 3 / 4); };
  if (const auto* binary = node.as<ir::Binary>())
    return (binary->kind == BinaryKind::kAdd || binary->kind == BinaryKind::kMul) && holds_of(0) &&
           holds_of(1);
  const bool widens = node.as<ir::Cast>() != nullptr && size_of(x.dtype()) > size_of(node.input(0).dtype());
  return (widens || (node.op->only_moves(0) && (node.inputs.size() == 1 || !node.op->only_moves(1)))) &&
         holds_of(0);
}

bool is_mask(Value index) { return index.dtype() == DType::kBool || index.dtype() == DType::kUInt8; }

}  // namespace

Value with_an_axis(Value x) { return x.rank() == 0 ? reshape(x, {1}) : x; }

Value as_flat(Value x) { return reshape(x, {product(x.shape())}); }

Shape replacing_axis(Value x, int axis, const Shape& extents) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), extents.begin(), extents.end());
  return shape;
}

ir::Order leading_with(Value x, const Integers& first) {
  ir::Order order(first.begin(), first.end());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::find(first, axis) == first.end()) order.push_back(axis);
  }
  return order;
}

Value from_start(Value indices) {
  constexpr int kMostSteps = 24;
  indices = as_int64(indices, "the indices");
  if (is_never_negative(indices, kMostSteps)) return indices;
  // The kernels then refuse it. A check of its own would end a segment, and keep requests from being batched.
  return where(indices < 0, size_scalar(indices.builder(), kInt64Min), indices);
}

Value as_mask(Value mask) {
  if (!is_mask(mask)) fail("a mask must be bool, not {}", name_of(mask.dtype()));
  return cast(mask, DType::kBool);
}

Values true_coordinates(Value x) { return coordinates_of(find_true(x), with_an_axis(x).shape()); }

Subscripts::Subscripts(Value x, const Values& given) {
  int64_t axis = 0;
  for (const Value index : given) {
    const int64_t spanned = index && is_mask(index) ? index.rank() : 1;
    if (spanned == 0) unsupported("a mask of rank 0 is not supported as an index");
    if (axis + spanned > x.rank()) fail("there are too many indices for the shape {}", to_string(x.shape()));
    if (index) {
      const Values parts =
          is_mask(index) ? true_coordinates(require_shape(index, extents(x, axis, axis + spanned), "a mask"))
                         : Values{as_int64(index, "an index")};
      for (int64_t i = 0; i < spanned; ++i) axes.push_back(axis + i);
      indices.insert(indices.end(), parts.begin(), parts.end());
    }
    axis += spanned;
  }
  if (indices.empty()) fail("at least one index must be a tensor");
  for (const Value index : indices) shape = broadcast_shapes(x.builder(), shape, index.shape());
  const auto picked = std::ssize(shape);
  const Shape moved = ir::permuted(x.shape(), leading_with(x, axes));
  shape.insert(shape.end(), moved.begin() + std::ssize(axes), moved.end());
  order = ir::row_major(shape.size());
  // The indices' axes stand where the indexed ones were if those are neighbours, and else in front.
  if (axes.back() - axes.front() + 1 == std::ssize(axes))
    std::rotate(order.begin(), order.begin() + picked, order.begin() + picked + axes.front());
  shape = ir::permuted(shape, order);
}

Indexed along_axis(Value x, int64_t axis, Value given) {
  x = with_an_axis(x);
  given = with_an_axis(given);
  require_rank(given, x.rank(), "the index");
  const int along = x.axis(axis);
  for (int other = 0; other < x.rank(); ++other) {
    if (other == along) continue;
    x.builder().require_nonnegative(x.extent(other) - given.extent(other),
                                    "the index has the extent {} where the input has only {}",
                                    {given.extent(other), x.extent(other)});
  }
  // An index that was expanded along the last axes picks whole rows, which is faster.
  const Value source = given.made_by<ir::Broadcast>() != nullptr ? given.node()->input(0) : given;
  int kept = x.rank();
  while (source.rank() == x.rank() && kept > along + 1 && source.extent(kept - 1) == 1 &&
         given.extent(kept - 1) == x.extent(kept - 1))
    --kept;
  if (kept == x.rank()) return index_elements(x, broadcast(from_start(source), given.shape()), along);
  Values indices;
  for (int other = 0; other < kept; ++other)
    indices.push_back(positions(x.builder(), given.extent(other), other, kept));
  indices[static_cast<size_t>(along)] =
      broadcast(from_start(reshape(source, extents(source, 0, kept))), extents(given, 0, kept));
  return {x, indices};
}

Value diagonal_of(Value x, int64_t offset, int64_t row_axis, int64_t column_axis) {
  ir::Builder& builder = x.builder();
  ir::Order order = leading_with(x, distinct_axes(x, {row_axis, column_axis}));
  std::rotate(order.begin(), order.begin() + 2, order.end());
  x = transpose(x, order);
  offset = std::clamp(offset, -kBeyond, kBeyond);
  const Size row = builder.min(std::max<int64_t>(-offset, 0), x.extent(-2));
  const int64_t column = std::max<int64_t>(offset, 0);
  const Size count = builder.max(builder.min(x.extent(-2) - row, x.extent(-1) - column), 0);
  const Value matrices = reshape(x, join(extents(x, 0, x.rank() - 2), {x.extent(-2) * x.extent(-1)}));
  return slice(matrices, -1, row * x.extent(-1) + column, count, x.extent(-1) + 1);
}

Value windows_of(Value x, int axis, const Size& size, const Size& step, const Size& dilation) {
  ir::Builder& builder = x.builder();
  builder.require_nonnegative(size, "a window cannot have {} elements", {size});
  builder.require(less(0, min(step, dilation)), "a step must be positive, but is {}", {min(step, dilation)});
  const Size span = (size - 1) * dilation + 1;
  builder.require_nonnegative(x.extent(axis) - span, "a window of {} does not fit an axis of {}",
                              {span, x.extent(axis)});
  const Size count = floor_div(x.extent(axis) - span, step) + 1;
  if (step == size && dilation == 1)
    return move_axis(reshape(slice(x, axis, 0, count * size), replacing_axis(x, axis, {count, size})),
                     axis + 1, -1);
  const Value starts = positions(builder, count, 0, 2) * size_scalar(builder, step);
  const Value within = iota(builder, size) * size_scalar(builder, dilation);
  return move_axis(gather(x, starts + within, axis), axis + 1, -1);
}

Value replacing_view(Value base, const Tensor::View& view, Value part) {
  return with_view(base, view, cast(require_shape(part, view(base).shape(), "the source"), base.dtype()));
}

}  // namespace ferrule::aten
