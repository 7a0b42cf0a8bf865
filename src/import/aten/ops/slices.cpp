// Parts of a tensor along one axis.
#include <algorithm>

#include "import/aten/ops/places.h"

namespace ferrule::aten {
namespace {

/// Each part is a value of the graph.
constexpr int64_t kMostParts = 1 << 16;

/// A position in [-extent, last], counted from the start.
Size wrapped_position(ir::Builder& builder, const Size& position, const Size& extent, const Size& last) {
  const bool from_end = !builder.is_nonnegative(position) && builder.is_nonnegative(-1 - position);
  Size place = builder.is_nonnegative(position) ? position
                                                : position + (from_end ? extent : less(position, 0) * extent);
  for (const Size& margin : {place, last - place})
    builder.require_nonnegative(margin, "index {} is out of range for an axis of size {}",
                                {position, extent});
  return place;
}

Size within_reach(const Size& size) {
  return size.is_constant() ? std::clamp(size.constant(), -kBeyond, kBeyond) : size;
}

Tensor::View selection_of(Call& c) {
  return [axis = c.integer("dim"), index = within_reach(c.size("index"))](Value x) {
    return pick(x, axis, wrapped_position(x.builder(), index, x.extent(axis), x.extent(axis) - 1));
  };
}

Tensor::View slicing_of(Call& c) {
  const Size step = within_reach(c.size("step"));
  c.builder().require(less(0, step), "the step must be positive, but is {}", {step});
  return [axis = c.integer("dim"), start = c.has("start") ? within_reach(c.size("start")) : 0,
          end = c.has("end") ? within_reach(c.size("end")) : kBeyond,
          step](Value x) { return slice_axis(x, axis, start, end, step); };
}

Item select_view(Call& c) { return selection_of(c)(c.tensor("self")); }
Item slice_view(Call& c) { return slicing_of(c)(c.tensor("self")); }
Item select_scatter(Call& c) { return replacing_view(c.tensor("self"), selection_of(c), c.tensor("src")); }
Item slice_scatter(Call& c) { return replacing_view(c.tensor("self"), slicing_of(c), c.tensor("src")); }

Item narrow_view(Call& c) {
  const Value x = c.tensor("self");
  const int axis = x.axis(c.integer("dim"));
  const Size& extent = x.extent(axis);
  const bool is_tensor = c.item("start").as<Tensor>() != nullptr;
  const Size given =
      is_tensor ? sizes_in(scalar_of(c.tensor("start"), "start"), "start")[0] : c.size("start");
  const Size start = wrapped_position(c.builder(), within_reach(given), extent, extent);
  const Size length = within_reach(c.size("length"));
  c.builder().require_nonnegative(
      extent - start - length, "{} elements from {} do not fit an axis of size {}", {length, given, extent});
  return slice(x, axis, start, length);
}

size_t part_count(const Size& count) {
  if (count.range().min != count.range().max)
    unsupported("the number of parts is {}, which is known only at run time: fix it with --shape", count);
  if (count.range().min < 1 || count.range().min > kMostParts) fail("there cannot be {} parts", count);
  return static_cast<size_t>(count.range().min);
}

/// Parts of one length, but for the last, which has what is left.
Values parts_of_length(Value x, int axis, const Size& length, size_t count) {
  Shape lengths(count, length);
  lengths.back() = x.extent(axis) - length * static_cast<int64_t>(count - 1);
  // Torch would make fewer parts, or more.
  const Size is_empty = equal(x.extent(axis), 0);
  x.builder().require(either(min(less(0, lengths.back()), less_equal(lengths.back(), length)), is_empty),
                      "an axis of size {} does not give the {} parts that the model was compiled for",
                      {x.extent(axis), static_cast<int64_t>(count)});
  return split_axis(x, axis, lengths);
}

Item split_by_length(Call& c) {
  const Value x = c.tensor("self");
  const int axis = x.axis(c.integer("dim"));
  const Size length = within_reach(c.size("split_size"));
  const Size count = max(ceil_div(x.extent(axis), max(length, 1)), 1);
  // A length that varies is a fraction of the axis, so that the count does not. The parts check that.
  return parts_of_length(x, axis, length, part_count(length.is_constant() ? count : count.typical()));
}

Item split_by_lengths(Call& c) {
  const Value x = c.tensor("self");
  return split_axis(x, x.axis(c.integer("dim")), c.sizes(c.name_at(1)));
}

Item chunk_views(Call& c) {
  const Value x = c.tensor("self");
  const int axis = x.axis(c.integer("dim"));
  const auto asked = static_cast<int64_t>(part_count(c.integer("chunks")));
  const Size length = ceil_div(x.extent(axis), asked);
  const Size count = length.is_constant() && length != 0 ? ceil_div(x.extent(axis), length) : asked;
  return parts_of_length(x, axis, length, part_count(count));
}

/// As NumPy's array_split.
Values sections_of(Value x, int axis, const Size& sections) {
  const auto count = static_cast<int64_t>(part_count(sections));
  Shape lengths;
  for (int64_t i = 0; i < count; ++i) lengths.push_back(floor_div(x.extent(axis) + count - 1 - i, count));
  return split_axis(x, axis, lengths);
}

Values parts_between(Value x, int axis, const Shape& cuts) {
  Values parts;
  Size start = 0;
  for (const Size& cut : join(cuts, {kBeyond})) {
    parts.push_back(slice_axis(x, axis, start, within_reach(cut), 1));
    start = within_reach(cut);
  }
  return parts;
}

Item tensor_split(Call& c) {
  const Value x = c.tensor("self");
  const int axis = x.axis(c.integer("dim"));
  if (c.has("sections")) return sections_of(x, axis, c.size("sections"));
  if (c.has("indices")) return parts_between(x, axis, c.sizes("indices"));
  const Value given = c.tensor("tensor_indices_or_sections");
  const Shape sizes = sizes_in(given, "the indices or sections");
  return given.rank() == 0 ? sections_of(x, axis, sizes[0]) : parts_between(x, axis, sizes);
}

template <int kAxis>
Item split_along(Call& c) {
  const Value x = c.tensor("self");
  const int axis = x.axis(kAxis == 1 && x.rank() == 1 ? 0 : kAxis);
  if (c.has("indices")) return parts_between(x, axis, c.sizes("indices"));
  const size_t count = part_count(c.size("sections"));
  return split_axis(x, axis,
                    Shape(count, divide_evenly(c.builder(), x.extent(axis), c.size("sections"),
                                               "{} does not split into {} equal parts")));
}

Item unbind_views(Call& c) {
  const Value x = c.tensor("self");
  const int axis = x.axis(c.integer("dim"));
  Values parts(x.extent(axis) == 0 ? 0 : part_count(x.extent(axis)));
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = pick(x, axis, static_cast<int64_t>(i));
  return parts;
}

constexpr Row kSliceRows[] = {
    {"aten::select.int(Tensor(a) self, int dim, SymInt index)", select_view},
    {"aten::slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1)",
     slice_view},
    {"aten::narrow(Tensor(a) self, int dim, SymInt start, SymInt length)", narrow_view},
    {"aten::narrow.Tensor(Tensor(a) self, int dim, Tensor start, SymInt length)", narrow_view},
    {"aten::select_scatter(Tensor self, Tensor src, int dim, SymInt index)", select_scatter},
    {"aten::slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, SymInt? end=None, SymInt "
     "step=1)",
     slice_scatter},
    {"aten::split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0)", split_by_length},
    {"aten::unsafe_split.Tensor(Tensor self, SymInt split_size, int dim=0)", split_by_length},
    {"aten::split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0)", split_by_lengths},
    {"aten::split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0)", split_by_lengths},
    {"aten::unsafe_split_with_sizes(Tensor self, SymInt[] split_sizes, int dim=0)", split_by_lengths},
    {"aten::chunk(Tensor(a -> *) self, int chunks, int dim=0)", chunk_views},
    {"aten::unsafe_chunk(Tensor self, int chunks, int dim=0)", chunk_views},
    {"aten::tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0)", tensor_split},
    {"aten::tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0)", tensor_split},
    {"aten::tensor_split.tensor_indices_or_sections(Tensor(a -> *) self, Tensor tensor_indices_or_sections, "
     "int dim=0)",
     tensor_split},
    {"aten::vsplit.int(Tensor(a -> *) self, int sections)", split_along<0>},
    {"aten::vsplit.array(Tensor(a -> *) self, int[] indices)", split_along<0>},
    {"aten::hsplit.int(Tensor(a -> *) self, int sections)", split_along<1>},
    {"aten::hsplit.array(Tensor(a -> *) self, int[] indices)", split_along<1>},
    {"aten::dsplit.int(Tensor(a -> *) self, int sections)", split_along<2>},
    {"aten::dsplit.array(Tensor(a -> *) self, int[] indices)", split_along<2>},
    {"aten::unbind.int(Tensor(a -> *) self, int dim=0)", unbind_views},
};

}  // namespace

extern constexpr Family kSliceFamily{"Slices and splits", kSliceRows};

}  // namespace ferrule::aten
