// Elements that indices or a mask pick.
#include "import/aten/ops/places.h"
#include "ir/ops/selection.h"

namespace ferrule::aten {
namespace {

Value subscripted(Value x, const Values& given) {
  const Subscripts picks(x, given);
  if (picks.axes.size() == 1) return gather(x, picks.indices[0], picks.axes[0]);
  return transpose(index(transpose(x, leading_with(x, picks.axes)), picks.indices), picks.order);
}

Item index_tensor(Call& c) { return subscripted(c.tensor("self"), c.tensors("indices")); }

/// Where the mask is false, the indices may be out of range.
Item masked_index(Call& c) {
  const Value x = c.tensor("self");
  Values indices = c.tensors("indices");
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (!indices[axis]) continue;
    const Value extent = size_scalar(c.builder(), x.extent(static_cast<int64_t>(axis)));
    indices[axis] = minimum(maximum(as_int64(indices[axis], "an index"), -extent), extent - 1);
  }
  const Value picked = subscripted(x, indices);
  return where(as_mask(c.tensor("mask")), picked, c.number("fill").as_tensor(c.builder(), x.dtype()));
}

Item index_select(Call& c) {
  const Value x = c.tensor("self");
  const Value indices = with_an_axis(c.tensor("index"));
  require_rank(indices, 1, "the index");
  const Value y = gather(with_an_axis(x), from_start(indices), c.integer("dim"));
  return x.rank() == 0 ? reshape(y, {}) : y;
}

Value gathered_along(Value x, int64_t axis, Value given) {
  if (product(given.shape()) == 0) return full(x.builder(), given.shape(), 0, x.dtype());
  const auto [data, indices] = along_axis(x, axis, given);
  return reshape(index(data, indices), given.shape());
}

Item gather_along(Call& c) {
  c.ignore({"sparse_grad"});
  return gathered_along(c.tensor("self"), c.integer("dim"), c.tensor("index"));
}

Item take_flat(Call& c) {
  return gather(as_flat(c.tensor("self")), as_int64(c.tensor("index"), "the index"), 0);
}

Item take_along_dim(Call& c) {
  const Value x = c.tensor("self");
  const Value given = as_int64(c.tensor("indices"), "the indices");
  if (!c.has("dim")) return gather(as_flat(x), from_start(as_flat(given)), 0);
  require_rank(given, x.rank(), "the indices");
  const int axis = x.axis(c.integer("dim"));
  Shape shape = broadcast_shapes(c.builder(), replacing_axis(x, axis, {1}), given.shape());
  const Value wrapped = binary(BinaryKind::kMod, given, size_scalar(c.builder(), max(x.extent(axis), 1)));
  const Value indices = broadcast(wrapped, shape);
  shape[static_cast<size_t>(axis)] = x.extent(axis);
  return gathered_along(broadcast(x, shape), axis, indices);
}

Item masked_select(Call& c) {
  const Value x = c.tensor("self");
  const Value mask = as_mask(c.tensor("mask"));
  const Shape shape = broadcast_shapes(c.builder(), x.shape(), mask.shape());
  const Value places = find_true(broadcast(mask, shape));
  return gather(as_flat(broadcast(x, shape)), places, 0);
}

constexpr Row kGatherRows[] = {
    {"aten::index.Tensor(Tensor self, Tensor?[] indices)", index_tensor},
    {"aten::_unsafe_index.Tensor(Tensor self, Tensor?[] indices)", index_tensor},
    {"aten::_unsafe_masked_index(Tensor self, Tensor mask, Tensor?[] indices, Scalar fill)", masked_index},
    {"aten::index_select(Tensor self, int dim, Tensor index)", index_select},
    {"aten::gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False)", gather_along},
    {"aten::take(Tensor self, Tensor index)", take_flat},
    {"aten::take_along_dim(Tensor self, Tensor indices, int? dim=None)", take_along_dim},
    {"aten::masked_select(Tensor self, Tensor mask)", masked_select},
};

}  // namespace

extern constexpr Family kGatherFamily{"Gathering", kGatherRows};

}  // namespace ferrule::aten
