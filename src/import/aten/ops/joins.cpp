// Tensors that are made of others, or of copies of one.
#include <algorithm>

#include "import/aten/ops/places.h"
#include "import/aten/promotion.h"
#include "ir/ops/transforms.h"

namespace ferrule::aten {
namespace {

Values of_one_type(Values parts) {
  if (parts.empty()) fail("there are no tensors to join");
  DType dtype = parts[0].dtype();
  for (const Value part : parts) dtype = promote_types(dtype, part.dtype());
  for (Value& part : parts) part = cast(part, dtype);
  return parts;
}

Value catenated(const Values& given, int64_t axis) {
  Values parts = of_one_type(given);
  // An empty vector joins tensors of any rank.
  const Value first = parts[0];
  std::erase_if(parts, [](Value part) { return part.shape() == Shape{0}; });
  return parts.empty() ? first : concat(parts, axis);
}

Item cat(Call& c) { return catenated(c.tensors("tensors"), c.integer("dim")); }

Value stacked(const Values& given, int64_t axis) {
  Values parts = of_one_type(given);
  for (Value& part : parts) part = unsqueeze(part, {axis});
  return concat(parts, axis);
}

Item stack_tensors(Call& c) { return stacked(c.tensors("tensors"), c.integer("dim")); }

Values results_of(Call& c, std::string_view target, const Item& argument) {
  const Item results = call_operator(c.builder(), target, Items(1, argument));
  Values values;
  for (const Item& each : *results.as<Items>()) values.push_back(each.to_value(c.builder()));
  return values;
}

Item hstack(Call& c) {
  const Values parts = results_of(c, "aten::atleast_1d.Sequence", c.item("tensors"));
  return catenated(parts, !parts.empty() && parts[0].rank() == 1 ? 0 : 1);
}

Item vstack(Call& c) { return catenated(results_of(c, "aten::atleast_2d.Sequence", c.item("tensors")), 0); }
Item dstack(Call& c) { return catenated(results_of(c, "aten::atleast_3d.Sequence", c.item("tensors")), 2); }

Item column_stack(Call& c) {
  Values parts = c.tensors("tensors");
  for (Value& part : parts) part = with_trailing_axes(part, 2);
  return catenated(parts, 1);
}

Item cartesian_prod(Call& c) {
  Values columns = results_of(c, "aten::meshgrid", c.item("tensors"));
  for (Value& column : columns) column = as_flat(column);
  return columns.size() == 1 ? columns[0] : stacked(columns, 1);
}

Item block_diag(Call& c) {
  Values blocks = of_one_type(results_of(c, "aten::atleast_2d.Sequence", c.item("tensors")));
  Size after = 0;
  for (const Value block : blocks) after = after + block.extent(1);
  Size before = 0;
  for (Value& block : blocks) {
    const Size width = block.extent(1);
    after = after - width;
    block = pad(block, {0, before}, {0, after});
    before = before + width;
  }
  return concat(blocks, 0);
}

Value with_leading_axes(Value x, size_t rank) {
  return unsqueeze(x, axis_range(0, static_cast<int64_t>(rank) - x.rank()));
}

Item repeat_whole(Call& c) {
  const Value x = c.tensor("self");
  const Shape repeats = c.sizes("repeats");
  if (std::ssize(repeats) < x.rank()) fail("there are {} repeats for {} axes", repeats.size(), x.rank());
  return tiled(with_leading_axes(x, repeats.size()), repeats);
}

Item tile_whole(Call& c) {
  const Shape repeats = c.sizes("dims");
  const Value x = with_leading_axes(c.tensor("self"), repeats.size());
  return tiled(x, join(Shape(x.shape().size() - repeats.size(), 1), repeats));
}

void require_output_size(Call& c, const Size& total) {
  if (c.has("output_size"))
    c.builder().require_equal(c.size("output_size"), total,
                              "output_size is {}, but the repeats add up to {}");
}

/// Each position of the vector, as often as it says.
Value repeated_positions(Call& c, Value repeats) {
  ir::Builder& builder = c.builder();
  require_rank(repeats, 1, "the repeats");
  repeats = as_int64(repeats, "the repeats");
  require_everywhere(repeats >= 0, "a number of repeats is negative");
  const Size sum = to_sizes(reduce(ReduceKind::kSum, repeats, {0}), kNotNegative)[0];
  require_output_size(c, sum);
  const Size total = c.has("output_size") ? c.size("output_size") : sum;
  const Value ends =
      scatter(full(builder, {total + 1}, 0, DType::kInt64), full(builder, repeats.shape(), 1, DType::kInt64),
              {accumulate(ReduceKind::kSum, repeats, 0)}, ScatterKind::kAdd);
  return accumulate(ReduceKind::kSum, slice(ends, 0, 0, total), 0);
}

Item repeat_positions(Call& c) {
  const Value repeats = c.tensor("repeats");
  return cast(repeated_positions(c, repeats), repeats.dtype());
}

Item repeat_each(Call& c) {
  const Value x = c.has("dim") ? c.tensor("self") : as_flat(c.tensor("self"));
  const int axis = x.axis(c.integer("dim", 0));
  const Value repeats = c.tensor("repeats");
  if (product(repeats.shape()) != 1) {
    require_fits(repeats, {x.extent(axis)}, "repeats");
    return gather(x, repeated_positions(c, broadcast(repeats, {x.extent(axis)})), axis);
  }
  const Size count = sizes_in(repeats, "the repeats", kNotNegative)[0];
  require_output_size(c, x.extent(axis) * count);
  const Value copies = broadcast(unsqueeze(x, {axis + 1}), replacing_axis(x, axis, {x.extent(axis), count}));
  return reshape(copies, replacing_axis(x, axis, {x.extent(axis) * count}));
}

Item differences(Call& c) {
  constexpr int64_t kHighestOrder = 1 << 12;
  const int64_t order = c.integer("n");
  if (order < 0 || order > kHighestOrder) fail("n cannot be {}", order);
  Values parts{c.optional_tensor("prepend"), c.tensor("self"), c.optional_tensor("append")};
  std::erase_if(parts, [](Value part) { return !part; });
  const int64_t axis = c.integer("dim");
  Value x = order == 0 ? c.tensor("self") : catenated(parts, axis);
  for (int64_t i = 0; i < order; ++i) {
    const Value later = slice_axis(x, axis, 1, kBeyond, 1);
    const Value earlier = slice(x, axis, 0, later.extent(axis));
    x = x.dtype() == DType::kBool ? ~equals(later, earlier) : later - earlier;
  }
  return x;
}

constexpr Row kJoinRows[] = {
    {"aten::cat(Tensor[] tensors, int dim=0)", cat},
    {"aten::concat(Tensor[] tensors, int dim=0)", cat},
    {"aten::concatenate(Tensor[] tensors, int dim=0)", cat},
    {"aten::stack(Tensor[] tensors, int dim=0)", stack_tensors},
    {"aten::hstack(Tensor[] tensors)", hstack},
    {"aten::vstack(Tensor[] tensors)", vstack},
    {"aten::row_stack(Tensor[] tensors)", vstack},
    {"aten::dstack(Tensor[] tensors)", dstack},
    {"aten::column_stack(Tensor[] tensors)", column_stack},
    {"aten::cartesian_prod(Tensor[] tensors)", cartesian_prod},
    {"aten::block_diag(Tensor[] tensors)", block_diag},
    {"aten::repeat(Tensor self, SymInt[] repeats)", repeat_whole},
    {"aten::tile(Tensor self, SymInt[] dims)", tile_whole},
    {"aten::repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None)", repeat_positions},
    {"aten::repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, SymInt? "
     "output_size=None)",
     repeat_each},
    {"aten::repeat_interleave.self_int(Tensor self, SymInt repeats, int? dim=None, *, SymInt? "
     "output_size=None)",
     repeat_each},
    {"aten::diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None)", differences},
};

}  // namespace

extern constexpr Family kJoinFamily{"Joins and repeats", kJoinRows};

}  // namespace ferrule::aten
