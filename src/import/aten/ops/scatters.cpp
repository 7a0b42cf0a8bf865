// Tensors with the elements changed that indices or a mask pick.
#include <algorithm>

#include "import/aten/ops/operands.h"
#include "import/aten/ops/places.h"
#include "ir/ops/transforms.h"

namespace ferrule::aten {
namespace {

/// How updates meet the values that are there.
struct Combining {
  ScatterKind kind = ScatterKind::kReplace;
  bool is_mean = false;
  bool includes_self = true;
};

Combining combining_of(Call& c) {
  if (!c.has("reduce")) return {c.flag("accumulate") ? ScatterKind::kAdd : ScatterKind::kReplace};
  constexpr std::pair<std::string_view, ScatterKind> kNames[] = {
      {"sum", ScatterKind::kAdd},  {"add", ScatterKind::kAdd},      {"mean", ScatterKind::kAdd},
      {"prod", ScatterKind::kMul}, {"multiply", ScatterKind::kMul}, {"amax", ScatterKind::kMax},
      {"max", ScatterKind::kMax},  {"amin", ScatterKind::kMin},     {"min", ScatterKind::kMin}};
  const std::string given = c.text("reduce");
  for (const auto& [name, kind] : kNames) {
    if (given == name) return {kind, given == "mean", !c.has("include_self") || c.flag("include_self")};
  }
  fail("there is no reduction {}", in_quotes(given));
}

Value combined(Value data, Value updates, const Values& indices, const Combining& how) {
  ir::Builder& builder = data.builder();
  const DType dtype = data.dtype();
  if (how.is_mean) {
    const Value ones = full(builder, data.shape(), 1, DType::kInt64);
    const Combining adding{ScatterKind::kAdd, false, how.includes_self};
    const Value counts =
        cast(combined(ones, full(builder, updates.shape(), 1, DType::kInt64), indices, adding), dtype);
    const Value sums = combined(data, updates, indices, adding);
    return (is_float(dtype) ? sums : sums - binary(BinaryKind::kMod, sums, counts)) / counts;
  }
  if (!how.includes_self) {
    const bool is_extreme = how.kind == ScatterKind::kMin || how.kind == ScatterKind::kMax;
    data = scatter(
        data,
        is_extreme ? updates : full(builder, updates.shape(), how.kind == ScatterKind::kMul ? 1 : 0, dtype),
        indices);
  }
  return scatter(data, updates, indices, how.kind);
}

/// Puts `updates`, which have the shape of x[indices], or broadcast to it.
Value put_at(Value x, const Subscripts& picks, Value updates, const Combining& how) {
  const ir::Order indexed_first = leading_with(x, picks.axes);
  require_fits(updates, picks.shape, "what is put");
  updates = transpose(broadcast(updates, picks.shape), ir::inverse(picks.order));
  return transpose(combined(transpose(x, indexed_first), updates, picks.indices, how),
                   ir::inverse(indexed_first));
}

Item index_put(Call& c) {
  const Value x = c.tensor("self");
  const Values given = c.tensors("indices");
  const Combining how = combining_of(c);
  c.ignore({"unsafe"});
  Value values = converted(c.builder(), c.item("values"), x.dtype());
  while (values.rank() > 0 && values.extent(0) == 1) values = squeeze(values, {0});

  // The same values for all that one mask picks need no count of those.
  const auto is_given = [](Value index) { return static_cast<bool>(index); };
  const auto mask = std::ranges::find_if(given, is_given);
  if (std::ranges::count_if(given, is_given) == 1 && mask->dtype() == DType::kBool) {
    const auto first = static_cast<int>(mask - given.begin());
    const int end = first + mask->rank();
    if (end + values.rank() <= x.rank()) {
      require_fits(values, x.shape(), "what is put");
      const Value holds =
          with_trailing_axes(require_shape(*mask, extents(x, first, end), "a mask"), x.rank() - first);
      if (how.kind == ScatterKind::kAdd) values = x.dtype() == DType::kBool ? x | values : x + values;
      return assume_shape(where(holds, values, x), x.shape());
    }
  }
  return put_at(x, Subscripts(x, given), values, how);
}

/// Changes whole slices along the axis `dim`. `updates` is a source with a slice for each index, or one
/// value.
Value put_slices(Call& c, Value indices, Value updates, const Combining& how) {
  const Value self = c.tensor("self");
  const Value x = with_an_axis(self);
  require_rank(with_an_axis(indices), 1, "the index");
  Values given(static_cast<size_t>(x.axis(c.integer("dim"))));
  given.push_back(with_an_axis(indices));
  const Subscripts picks(x, given);
  if (c.has("source")) updates = require_shape(with_an_axis(updates), picks.shape, "the source");
  return reshape(put_at(x, picks, cast(updates, x.dtype()), how), self.shape());
}

Item index_copy_or_reduce(Call& c) {
  const Value indices = from_start(c.tensor("index"));
  return put_slices(c, indices, c.tensor("source"), combining_of(c));
}

Item index_add(Call& c) {
  Value source = c.tensor("source");
  if (const Number alpha = c.number("alpha"); alpha.known() != 1.0)
    source = source * alpha.as_tensor(c.builder(), source.dtype());
  return put_slices(c, from_start(c.tensor("index")), source, {ScatterKind::kAdd});
}

Value one_value(Call& c) {
  return scalar_of(converted(c.builder(), c.item("value"), c.tensor("self").dtype()), "the value");
}

Item index_fill(Call& c) {
  const Value value = one_value(c);
  return put_slices(c, as_int64(c.tensor("index"), "the index"), value, {});
}

Item put_flat(Call& c) {
  const Value x = c.tensor("self");
  const Value places = as_flat(as_int64(c.tensor("index"), "the index"));
  const Value source = as_flat(c.tensor("source"));
  return reshape(combined(as_flat(x), source, {places}, combining_of(c)), x.shape());
}

Value scattered_along(Call& c, const Combining& how) {
  const Value x = c.tensor("self");
  const Value given = with_an_axis(c.tensor("index"));
  const int64_t axis = c.integer("dim");
  Value updates = c.has("src") ? with_an_axis(c.tensor("src")) : broadcast(one_value(c), given.shape());
  if (product(given.shape()) == 0) return x;
  require_rank(updates, given.rank(), "the source");
  for (int i = 0; i < given.rank(); ++i) {
    c.builder().require_nonnegative(updates.extent(i) - given.extent(i),
                                    "the index has the extent {} where the source has only {}",
                                    {given.extent(i), updates.extent(i)});
    updates = slice(updates, i, 0, given.extent(i));
  }
  const auto [data, indices] = along_axis(x, axis, given);
  if (data.rank() < updates.rank()) updates = around_axis(updates, updates.axis(axis));
  return reshape(combined(data, updates, indices, how), x.shape());
}

Item scatter_along(Call& c) { return scattered_along(c, combining_of(c)); }
Item scatter_add(Call& c) { return scattered_along(c, {ScatterKind::kAdd}); }

Item masked_fill(Call& c) {
  const Value value = one_value(c);
  return where(as_mask(c.tensor("mask")), value, c.tensor("self"));
}

Item masked_scatter(Call& c) {
  const Value x = c.tensor("self");
  const Value given = as_mask(c.tensor("mask"));
  const Value mask = broadcast(given, broadcast_shapes(c.builder(), x.shape(), given.shape()));
  // Counts start at 1, and 0 must pick something even if the source is empty.
  const Value counts = accumulate(ReduceKind::kSum, cast(as_flat(mask), DType::kInt64), 0);
  return where(mask, reshape(gather(pad(as_flat(c.tensor("source")), {1}, {0}), counts, 0), mask.shape()), x);
}

constexpr Row kScatterRows[] = {
    {"aten::index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False)", index_put},
    {"aten::_unsafe_index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False)",
     index_put},
    {"aten::_index_put_impl_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False, bool "
     "unsafe=False)",
     in_place<index_put>},
    {"aten::index_copy(Tensor self, int dim, Tensor index, Tensor source)", index_copy_or_reduce},
    {"aten::index_reduce(Tensor self, int dim, Tensor index, Tensor source, str reduce, *, bool "
     "include_self=True)",
     index_copy_or_reduce},
    {"aten::index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1)", index_add},
    {"aten::index_fill.int_Scalar(Tensor self, int dim, Tensor index, Scalar value)", index_fill},
    {"aten::index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value)", index_fill},
    {"aten::put(Tensor self, Tensor index, Tensor source, bool accumulate=False)", put_flat},
    {"aten::scatter.src(Tensor self, int dim, Tensor index, Tensor src)", scatter_along},
    {"aten::scatter.value(Tensor self, int dim, Tensor index, Scalar value)", scatter_along},
    {"aten::scatter.reduce(Tensor self, int dim, Tensor index, Tensor src, *, str reduce)", scatter_along},
    {"aten::scatter.value_reduce(Tensor self, int dim, Tensor index, Scalar value, *, str reduce)",
     scatter_along},
    {"aten::scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, *, bool "
     "include_self=True)",
     scatter_along},
    {"aten::scatter_add(Tensor self, int dim, Tensor index, Tensor src)", scatter_add},
    {"aten::masked_fill.Scalar(Tensor self, Tensor mask, Scalar value)", masked_fill},
    {"aten::masked_fill.Tensor(Tensor self, Tensor mask, Tensor value)", masked_fill},
    {"aten::masked_scatter(Tensor self, Tensor mask, Tensor source)", masked_scatter},
};

}  // namespace

extern constexpr Family kScatterFamily{"Scattering", kScatterRows};

}  // namespace ferrule::aten
