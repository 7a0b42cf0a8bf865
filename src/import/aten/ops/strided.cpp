// Diagonals, windows, and views of a tensor's memory.
#include <algorithm>

#include "import/aten/ops/places.h"
#include "ir/ops/bit_cast.h"

namespace ferrule::aten {
namespace {

Tensor::View diagonal_named(Call& c) {
  return [offset = c.integer("offset"), rows = c.integer("dim1"), columns = c.integer("dim2")](Value x) {
    return diagonal_of(x, offset, rows, columns);
  };
}

Item diagonal_view(Call& c) { return diagonal_named(c)(c.tensor(c.name_at(0))); }
Item diagonal_scatter(Call& c) {
  return replacing_view(c.tensor("self"), diagonal_named(c), c.tensor("src"));
}

/// Matrices in the last two axes, with the last axis of `x` as a diagonal.
Value on_diagonal(Value x, int64_t offset) {
  const Size side = x.extent(-1) + std::abs(std::clamp(offset, -kBeyond, kBeyond));
  const Value zeros = full(x.builder(), replacing_axis(x, x.axis(-1), {side, side}), 0, x.dtype());
  return replacing_view(
      zeros, [&](Value matrices) { return diagonal_of(matrices, offset, -2, -1); }, x);
}

Item diag_embed(Call& c) {
  const Value y = on_diagonal(c.tensor("self"), c.integer("offset"));
  ir::Order last = leading_with(y, distinct_axes(y, {c.integer("dim1"), c.integer("dim2")}));
  std::rotate(last.begin(), last.begin() + 2, last.end());
  return transpose(y, ir::inverse(last));
}

Item diag(Call& c) {
  const Value x = c.tensor("self");
  if (x.rank() == 1) return on_diagonal(x, c.integer("diagonal"));
  require_rank(x, 2, "an input that is no vector");
  return diagonal_of(x, c.integer("diagonal"), 0, 1);
}

Item diagflat(Call& c) { return on_diagonal(as_flat(c.tensor("self")), c.integer("offset")); }

Item fill_diagonal(Call& c) {
  const Value x = c.tensor("self");
  require_least_rank(x, 2, "the input");
  const auto along = [&](int axis) { return positions(c.builder(), x.extent(axis), axis, x.rank()); };
  // A tall matrix may start again after each square and one further row.
  const Value row = c.flag("wrap") && x.rank() == 2
                        ? binary(BinaryKind::kMod, along(0), size_scalar(c.builder(), x.extent(1) + 1))
                        : along(0);
  Value is_on = equals(row, along(1));
  for (int axis = 2; axis < x.rank(); ++axis) is_on = is_on & equals(row, along(axis));
  c.write("self", where(is_on, c.number("fill_value").as_tensor(c.builder(), x.dtype()), x));
  return c.item("self");
}

template <bool kUpper>
Item triangle(Call& c) {
  const Value x = c.tensor("self");
  require_least_rank(x, 2, "the input");
  const Value diagonals = diagonal_numbers(c.builder(), x.extent(-2), x.extent(-1));
  const Value edge = size_scalar(c.builder(), c.size("diagonal"));
  return where(kUpper ? diagonals >= edge : diagonals <= edge, x, 0);
}

Item unfold_view(Call& c) {
  const Value x = with_an_axis(c.tensor("self"));
  const Value windows = windows_of(x, x.axis(c.integer("dimension")), c.size("size"), c.size("step"));
  return c.tensor("self").rank() == 0 ? pick(windows, 0, 0) : windows;
}

/// Elements of a tensor by their row-major places.
Value strided_elements(Value x, const Shape& shape, const Shape& strides, const Size& offset) {
  ir::Builder& builder = x.builder();
  if (shape.size() != strides.size()) fail("there are {} strides for {} axes", strides.size(), shape.size());
  for (const Size& number : join(join(shape, strides), {offset}))
    builder.require_nonnegative(number, "a size, a stride or an offset cannot be {}", {number});
  Size end = offset + 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) end = end + (shape[axis] - 1) * strides[axis];
  const Value flat = as_flat(x);
  builder.require(either(less_equal(end, flat.extent(0)), equal(product(shape), 0)),
                  "the view needs {} elements, but the tensor has {}", {end, flat.extent(0)});

  ir::Order order = ir::row_major(shape.size());
  std::ranges::stable_sort(order, std::greater(),
                           [&](int axis) { return strides[static_cast<size_t>(axis)].typical(); });
  const Shape dense = ir::dense_strides(shape, order);
  if (std::ranges::all_of(order,
                          [&](size_t axis) { return shape[axis] == 1 || strides[axis] == dense[axis]; }))
    return transpose(reshape(slice(flat, 0, offset, product(shape)), ir::permuted(shape, order)),
                     ir::inverse(order));
  Value places = size_scalar(builder, offset);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Value along =
        positions(builder, shape[axis], static_cast<int>(axis), static_cast<int>(shape.size()));
    places = places + along * size_scalar(builder, strides[axis]);
  }
  return gather(flat, places, 0);
}

Tensor::View striding_of(Call& c, const Size& offset) {
  return [shape = c.sizes("size"), strides = c.sizes("stride"), offset](Value x) {
    return strided_elements(x, shape, strides, offset);
  };
}

Tensor self_tensor(Call& c) {
  const Item self = c.item("self");
  return self.as<Tensor>() != nullptr ? *self.as<Tensor>() : Tensor(c.tensor("self"));
}

/// The strides count in the memory's owner, and not in the tensor that is given.
Item as_strided(Call& c) {
  const Tensor self = self_tensor(c);
  const Tensor owner = self.owner();
  if (owner.read().dtype() != self.read().dtype())
    unsupported("the input is a view of another type's memory: clone it first");
  const Tensor::View view =
      striding_of(c, c.has("storage_offset") ? c.size("storage_offset") : self.offset());
  return Tensor(view(owner.read()), owner, view);
}

Item as_strided_scatter(Call& c) {
  if (self_tensor(c).is_view()) unsupported("the input is a view of other memory: clone it first");
  return replacing_view(c.tensor("self"),
                        striding_of(c, c.has("storage_offset") ? c.size("storage_offset") : 0),
                        c.tensor("src"));
}

DType unsigned_like(DType dtype) {
  if (size_of(dtype) <= 2) return size_of(dtype) == 1 ? DType::kUInt8 : DType::kUInt16;
  return size_of(dtype) == 4 ? DType::kUInt32 : DType::kUInt64;
}

/// What each narrow element counts for in a wide one, the lowest first.
Value digit_weights(ir::Builder& builder, DType narrow, DType wide) {
  Shape weights;
  for (size_t byte = 0; byte < size_of(wide); byte += size_of(narrow))
    weights.emplace_back(int64_t{1} << (8 * byte));
  return sizes_tensor(builder, weights, {std::ssize(weights)}, unsigned_like(wide));
}

/// The same bytes as another type. The last axis makes up for a change of width.
Value same_bytes_as(Value x, DType dtype) {
  if (size_of(x.dtype()) == size_of(dtype)) return reinterpret(x, dtype);
  require_least_rank(x, 1, "an input whose elements change their width");
  const int last = x.rank() - 1;
  const Value bits = reinterpret(x, unsigned_like(x.dtype()));
  if (size_of(dtype) < size_of(x.dtype())) {
    const Value weights = digit_weights(x.builder(), dtype, x.dtype());
    const Value digits = binary(BinaryKind::kMod, unsqueeze(bits, {-1}) / weights, pick(weights, 0, 1));
    return reinterpret(reshape(cast(digits, unsigned_like(dtype)),
                               replacing_axis(x, last, {x.extent(last) * weights.extent(0)})),
                       dtype);
  }
  const Value weights = digit_weights(x.builder(), x.dtype(), dtype);
  const Size count = divide_evenly(x.builder(), x.extent(last), weights.extent(0),
                                   "{} elements do not make wider ones of {} each");
  const Value digits =
      reshape(cast(bits, weights.dtype()), replacing_axis(x, last, {count, weights.extent(0)}));
  return reinterpret(reduce(ReduceKind::kSum, digits * weights, {-1}, false), dtype);
}

Item view_as_type(Call& c) {
  const Tensor self = self_tensor(c);
  const ir::Type from = self.read().type();
  const auto view = [to = c.dtype("dtype", from.dtype)](Value x) { return same_bytes_as(x, to); };
  return Tensor(view(self.read()), self, view,
                [from](Value x) { return assume_shape(same_bytes_as(x, from.dtype), from.shape); });
}

constexpr Row kStridedRows[] = {
    {"aten::diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1)", diagonal_view},
    {"aten::linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1)", diagonal_view},
    {"aten::diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1)",
     diagonal_scatter},
    {"aten::diag(Tensor self, int diagonal=0)", diag},
    {"aten::diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1)", diag_embed},
    {"aten::diagflat(Tensor self, int offset=0)", diagflat},
    {"aten::fill_diagonal_(Tensor(a!) self, Scalar fill_value, bool wrap=False)", fill_diagonal},
    {"aten::tril(Tensor self, SymInt diagonal=0)", triangle<false>},
    {"aten::triu(Tensor self, SymInt diagonal=0)", triangle<true>},
    {"aten::unfold(Tensor(a) self, int dimension, int size, int step)", unfold_view},
    {"aten::as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None)",
     as_strided},
    {"aten::as_strided_scatter(Tensor self, Tensor src, SymInt[] size, SymInt[] stride, SymInt? "
     "storage_offset=None)",
     as_strided_scatter},
    {"aten::view.dtype(Tensor(a) self, ScalarType dtype)", view_as_type},
};

}  // namespace

extern constexpr Family kStridedFamily{"Diagonals, windows and strides", kStridedRows};

}  // namespace ferrule::aten
