// Views that keep every element: other shapes, other orders of axes, and repeats.
#include <algorithm>

#include "import/aten/ops/places.h"

namespace ferrule::aten {
namespace {

/// `shape`, in which one -1 stands for what is left of the elements of `from`.
Shape completed_shape(ir::Builder& builder, const Shape& from, Shape shape) {
  if (std::ranges::count(shape, Size(-1)) > 1) fail("the shape {} has -1 more than once", to_string(shape));
  if (const auto open = std::ranges::find(shape, Size(-1)); open != shape.end()) {
    *open = 1;
    *open = remaining_extent(builder, from, shape);
  }
  return shape;
}

Item reshape_view(Call& c) {
  const Value x = c.tensor("self");
  // _reshape_alias is told the strides that a reshape has.
  c.ignore({"stride"});
  return reshape(x, completed_shape(c.builder(), x.shape(), c.sizes(c.name_at(1))));
}

Item reshape_as(Call& c) { return reshape(c.tensor("self"), c.tensor("other").shape()); }

Item flatten_view(Call& c) {
  const Value x = with_an_axis(c.tensor("self"));
  const int first = x.axis(c.integer("start_dim", 0));
  const int end = x.axis(c.integer("end_dim", -1)) + 1;
  if (first >= end) fail("start_dim comes after end_dim");
  return reshape(
      x, join(join(extents(x, 0, first), {product(extents(x, first, end))}), extents(x, end, x.rank())));
}

Item unflatten(Call& c) {
  const Value x = c.tensor("self");
  const int axis = x.axis(c.integer("dim"));
  const Shape sizes = completed_shape(c.builder(), {x.extent(axis)}, c.sizes("sizes"));
  c.builder().require_equal(product(sizes), x.extent(axis),
                            "the sizes multiply to {}, but the axis has {} elements");
  return reshape(x, replacing_axis(x, axis, sizes));
}

Item squeeze_view(Call& c) {
  const Value x = with_an_axis(c.tensor("self"));
  Integers ones;
  for (const int64_t axis : c.has("dim") ? distinct_axes(x, c.integers("dim")) : axis_range(0, x.rank())) {
    const Size is_one = equal(x.extent(axis), 1);
    if (is_one == 1) {
      ones.push_back(axis);
      continue;
    }
    c.builder().require(equal(is_one, 0),
                        "an axis that varies has size 1, and removing it would change the rank: name only "
                        "the axes that are always 1, or fix that size with --shape");
  }
  return c.tensor("self").rank() == 0 ? c.tensor("self") : squeeze(x, ones);
}

Item unsqueeze_view(Call& c) { return unsqueeze(c.tensor("self"), {c.integer("dim")}); }

Item permute_view(Call& c) {
  const Value x = c.tensor("self");
  const Integers order = distinct_axes(x, c.integers("dims"));
  return transpose(x, ir::Order(order.begin(), order.end()));
}

Value swapping_axes(Value x, int64_t a, int64_t b) {
  const Value ranked = with_an_axis(x);
  ir::Order order = ir::row_major(ranked.shape().size());
  std::iter_swap(order.begin() + ranked.axis(a), order.begin() + ranked.axis(b));
  return x.rank() == 0 ? x : transpose(x, order);
}

Item swap_axes(Call& c) {
  return swapping_axes(c.tensor("self"), c.integer(c.name_at(1)), c.integer(c.name_at(2)));
}

Item transpose_matrix(Call& c) {
  const Value x = c.tensor("self");
  if (x.rank() > 2) fail("the input must have rank 2 or less, but the shape is {}", to_string(x.shape()));
  return swapping_axes(x, 0, -1);
}

Item transpose_matrices(Call& c) {
  const Value x = c.tensor("self");
  return x.rank() == 0 ? x : swapping_axes(x, -2, -1);
}

Item reverse_axes(Call& c) {
  const Value x = c.tensor("self");
  ir::Order order = ir::row_major(x.shape().size());
  std::ranges::reverse(order);
  return transpose(x, order);
}

Item move_axes(Call& c) {
  const Value x = c.tensor("self");
  const Integers from = distinct_axes(with_an_axis(x), c.integers("source"));
  const Integers to = distinct_axes(with_an_axis(x), c.integers("destination"));
  if (from.size() != to.size()) fail("there are {} sources for {} destinations", from.size(), to.size());
  if (x.rank() == 0) return x;
  return transpose(x, ir::permuted(leading_with(x, from), ir::inverse(leading_with(x, to))));
}

Item expand_view(Call& c) {
  const Value x = c.tensor("self");
  c.ignore({"implicit"});
  Shape shape = c.has("other") ? c.tensor("other").shape() : c.sizes("size");
  for (int back = 1; back <= std::min<int64_t>(x.rank(), std::ssize(shape)); ++back) {
    if (shape.end()[-back] == -1) shape.end()[-back] = x.extent(-back);
  }
  return broadcast(x, shape);
}

// The schemas of those below do not say that they give views, but they do.

Tensor view_by(const Item& base, ir::Builder& builder, const Tensor::View& view) {
  const Tensor tensor = base.as<Tensor>() != nullptr ? *base.as<Tensor>() : Tensor(base.to_value(builder));
  return {view(tensor.read()), tensor, view};
}

Item broadcast_tensors(Call& c) {
  Shape shape;
  for (const Value x : c.tensors("tensors")) shape = broadcast_shapes(c.builder(), shape, x.shape());
  Items views = *c.item("tensors").as<Items>();
  for (Item& each : views)
    each = view_by(each, c.builder(), [shape](Value x) { return broadcast(x, shape); });
  return views;
}

Item meshgrid(Call& c) {
  const std::string indexing = c.has("indexing") ? c.text("indexing") : "ij";
  if (indexing != "ij" && indexing != "xy") fail("indexing must be ij or xy, not {}", in_quotes(indexing));
  Items views = *c.item("tensors").as<Items>();
  ir::Order axes = ir::row_major(views.size());
  if (indexing == "xy" && axes.size() > 1) std::swap(axes[0], axes[1]);
  Shape shape;
  for (const Value x : ir::permuted(c.tensors("tensors"), axes)) {
    require_rank(with_an_axis(x), 1, "each input");
    shape.push_back(product(x.shape()));
  }
  for (size_t i = 0; i < views.size(); ++i) {
    views[i] =
        view_by(views[i], c.builder(), [shape, after = static_cast<int>(shape.size()) - axes[i]](Value x) {
          return broadcast(with_trailing_axes(x, after), shape);
        });
  }
  return views;
}

template <int kRank>
Item at_least_rank(Call& c) {
  const auto raised = [](Value x) {
    while (x.rank() < kRank) x = unsqueeze(x, {x.rank() < 2 ? 0 : 2});
    return x;
  };
  if (c.has("self")) return view_by(c.item("self"), c.builder(), raised);
  Items views = *c.item("tensors").as<Items>();
  for (Item& each : views) each = view_by(each, c.builder(), raised);
  return views;
}

constexpr Row kViewRows[] = {
    {"aten::view(Tensor(a) self, SymInt[] size)", reshape_view},
    {"aten::reshape(Tensor(a) self, SymInt[] shape)", reshape_view},
    {"aten::_unsafe_view(Tensor self, SymInt[] size)", reshape_view},
    {"aten::_reshape_alias(Tensor(a) self, SymInt[] size, SymInt[] stride)", reshape_view},
    {"aten::view_as(Tensor(a) self, Tensor other)", reshape_as},
    {"aten::reshape_as(Tensor(a) self, Tensor other)", reshape_as},
    {"aten::flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1)", flatten_view},
    {"aten::ravel(Tensor(a) self)", flatten_view},
    {"aten::unflatten.int(Tensor(a) self, int dim, SymInt[] sizes)", unflatten},
    {"aten::squeeze(Tensor(a) self)", squeeze_view},
    {"aten::squeeze.dim(Tensor(a) self, int dim)", squeeze_view},
    {"aten::squeeze.dims(Tensor(a) self, int[] dim)", squeeze_view},
    {"aten::unsqueeze(Tensor(a) self, int dim)", unsqueeze_view},
    {"aten::permute(Tensor(a) self, int[] dims)", permute_view},
    {"aten::transpose.int(Tensor(a) self, int dim0, int dim1)", swap_axes},
    {"aten::swapaxes(Tensor(a) self, int axis0, int axis1)", swap_axes},
    {"aten::swapdims(Tensor(a) self, int dim0, int dim1)", swap_axes},
    {"aten::t(Tensor(a) self)", transpose_matrix},
    {"aten::matrix_H(Tensor(a) self)", transpose_matrix},
    {"aten::mT(Tensor(a) self)", transpose_matrices},
    {"aten::mH(Tensor(a) self)", transpose_matrices},
    {"aten::adjoint(Tensor(a) self)", transpose_matrices},
    {"aten::numpy_T(Tensor(a) self)", reverse_axes},
    {"aten::movedim.int(Tensor(a) self, int source, int destination)", move_axes},
    {"aten::movedim.intlist(Tensor(a) self, int[] source, int[] destination)", move_axes},
    {"aten::moveaxis.int(Tensor(a) self, int source, int destination)", move_axes},
    {"aten::moveaxis.intlist(Tensor(a) self, int[] source, int[] destination)", move_axes},
    {"aten::expand(Tensor(a) self, SymInt[] size, *, bool implicit=False)", expand_view},
    {"aten::expand_as(Tensor(a) self, Tensor other)", expand_view},
    {"aten::broadcast_to(Tensor(a) self, SymInt[] size)", expand_view},
    {"aten::broadcast_tensors(Tensor[] tensors)", broadcast_tensors},
    {"aten::meshgrid(Tensor[] tensors)", meshgrid},
    {"aten::meshgrid.indexing(Tensor[] tensors, *, str indexing)", meshgrid},
    {"aten::atleast_1d(Tensor self)", at_least_rank<1>},
    {"aten::atleast_1d.Sequence(Tensor[] tensors)", at_least_rank<1>},
    {"aten::atleast_2d(Tensor self)", at_least_rank<2>},
    {"aten::atleast_2d.Sequence(Tensor[] tensors)", at_least_rank<2>},
    {"aten::atleast_3d(Tensor self)", at_least_rank<3>},
    {"aten::atleast_3d.Sequence(Tensor[] tensors)", at_least_rank<3>},
};

}  // namespace

extern constexpr Family kViewFamily{"Shapes and orders of axes", kViewRows};

}  // namespace ferrule::aten
