// Operators that find where values are.
#include "import/aten/ops/places.h"
#include "import/aten/promotion.h"
#include "ir/ops/control.h"

namespace ferrule::aten {
namespace {

/// A row for each element that is not zero.
Value nonzero_rows(Value x) {
  Values columns = true_coordinates(x);
  for (Value& column : columns) column = unsqueeze(column, {1});
  return slice(concat(columns, 1), 1, 0, x.rank());
}

Item nonzero(Call& c) { return nonzero_rows(c.tensor("self")); }
Item nonzero_columns(Call& c) { return true_coordinates(c.tensor(c.name_at(0))); }

Item nonzero_static(Call& c) {
  const Value rows = nonzero_rows(c.tensor("self"));
  const Size size = c.size("size");
  return slice(
      pad(rows, {0, 0}, {size, 0}, PadKind::kConstant, size_scalar(c.builder(), c.size("fill_value"))), 0, 0,
      size);
}

template <bool kUpper>
Item triangle_indices(Call& c) {
  const Value diagonals = diagonal_numbers(c.builder(), c.size("row"), c.size("col"));
  const Value edge = size_scalar(c.builder(), c.size("offset"));
  return cast(transpose(nonzero_rows(kUpper ? diagonals >= edge : diagonals <= edge), {1, 0}),
              c.dtype("dtype", DType::kInt64));
}

/// The elements of each row of `rows` at that row's `places`. A vector serves all places.
Value from_rows(Value rows, Value places) {
  if (rows.rank() == 1) return gather(rows, places, 0);
  const auto [data, indices] = index_elements(rows, places, rows.rank() - 1);
  return reshape(index(data, indices), places.shape());
}

/// Bisects just as torch does, so that NaN ends up in the same place.
Value insertion_points(Value sorted, Value values, bool after_equals) {
  ir::Builder& builder = sorted.builder();
  const Size& count = sorted.extent(-1);
  // A search that has ended may look one past the end.
  Shape after(sorted.shape().size());
  after.back() = 1;
  const Value padded = pad(sorted, Shape(after.size()), after);
  const auto halve = [&](Value low, Value high) {
    const Value middle = (low + high) / 2;
    const Value there = from_rows(padded, middle);
    const Value is_before = (after_equals ? there > values : there >= values) | equals(low, high);
    return Values{where(is_before, low, middle + 1), where(is_before, middle, high)};
  };
  const Value length = size_scalar(builder, count);
  Values ends{full(builder, values.shape(), 0, DType::kInt64), broadcast(length, values.shape())};
  if (count.range().max < kMaxElements) {
    for (int64_t left = count.range().max; left > 0; left /= 2) ends = halve(ends[0], ends[1]);
    return ends[0];
  }
  return ir::loop({length > 0, length, ends[0], ends[1]}, [&](const Values& carried) {
    const Values next = halve(carried[2], carried[3]);
    const Value left = carried[1] / 2;
    return Values{left > 0, left, next[0], next[1]};
  })[2];
}

Item search_sorted(Call& c) {
  const Item sequence = c.item(c.has("boundaries") ? "boundaries" : "sorted_sequence");
  const DType dtype = result_type({sequence, c.item("self")});
  Value sorted = converted(c.builder(), sequence, dtype);
  const Value values = converted(c.builder(), c.item("self"), dtype);
  require_least_rank(sorted, 1, "the sorted sequence");
  if (sorted.rank() > 1) {
    require_least_rank(values, 1, "the values");
    sorted = require_shape(sorted, replacing_axis(values, values.rank() - 1, {sorted.extent(-1)}),
                           "the sorted sequence");
  }
  if (c.has("sorter"))
    sorted = from_rows(sorted, from_start(require_shape(c.tensor("sorter"), sorted.shape(), "the sorter")));
  const std::string side = c.text("side");
  if (c.has("side") && side != "left" && side != "right")
    fail("side must be left or right, not {}", in_quotes(side));
  const Value points = insertion_points(sorted, values, c.flag("right") || side == "right");
  return cast(points, c.flag("out_int32") ? DType::kInt32 : DType::kInt64);
}

Item bincount(Call& c) {
  ir::Builder& builder = c.builder();
  const Value x = from_start(c.tensor("self"));
  require_rank(x, 1, "the input");
  const Value needed = reduce(ReduceKind::kMax, pad(x + 1, {1}, {0}), {0});
  const Size bins = max(to_sizes(needed, kNotNegative)[0], c.size("minlength"));
  Value weights = c.has("weights") ? c.tensor("weights") : full(builder, x.shape(), 1, DType::kInt64);
  if (c.has("weights") && weights.dtype() != DType::kFloat32) weights = cast(weights, DType::kFloat64);
  return scatter(full(builder, {bins}, 0, weights.dtype()), weights, {x}, ScatterKind::kAdd);
}

Item histc(Call& c) {
  ir::Builder& builder = c.builder();
  require_float(c.tensor("self"));
  const Value x = as_flat(widened(c.tensor("self")));
  const int64_t bins = c.integer("bins");
  if (bins < 1 || c.real("min") > c.real("max")) fail("it needs at least one bin, and min cannot exceed max");
  Value low = builder.scalar(c.real("min"), x.dtype());
  Value high = builder.scalar(c.real("max"), x.dtype());
  if (c.real("min") == c.real("max")) {
    const Value least = reduce(ReduceKind::kMin, x, {0});
    const Value most = reduce(ReduceKind::kMax, x, {0});
    low = where(equals(least, most), least - 1, least);
    high = where(equals(least, most), most + 1, most);
  }
  const Value is_inside = (x >= low) & (x <= high);
  const Value places =
      minimum(cast(where(is_inside, (x - low) * bins / (high - low), 0), DType::kInt64), bins - 1);
  return cast(scatter(full(builder, {bins}, 0, DType::kInt64), cast(is_inside, DType::kInt64), {places},
                      ScatterKind::kAdd),
              c.tensor("self").dtype());
}

constexpr Row kSearchRows[] = {
    {"aten::histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0)", histc},
    {"aten::nonzero(Tensor self)", nonzero},
    {"aten::argwhere(Tensor self)", nonzero},
    {"aten::nonzero_numpy(Tensor self)", nonzero_columns},
    {"aten::where(Tensor condition)", nonzero_columns},
    {"aten::nonzero_static(Tensor self, *, SymInt size, int fill_value=-1)", nonzero_static},
    {"aten::tril_indices(int row, int col, int offset=0, *, ScalarType? dtype=4, Layout? layout=None, "
     "Device? device=None, bool? pin_memory=None)",
     triangle_indices<false>},
    {"aten::triu_indices(int row, int col, int offset=0, *, ScalarType? dtype=4, Layout? layout=None, "
     "Device? device=None, bool? pin_memory=None)",
     triangle_indices<true>},
    {"aten::bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, bool right=False)",
     search_sorted},
    {"aten::bucketize.Scalar(Scalar self, Tensor boundaries, *, bool out_int32=False, bool right=False)",
     search_sorted},
    {"aten::searchsorted.Tensor(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, bool "
     "right=False, str? side=None, Tensor? sorter=None)",
     search_sorted},
    {"aten::searchsorted.Scalar(Tensor sorted_sequence, Scalar self, *, bool out_int32=False, bool "
     "right=False, str? side=None, Tensor? sorter=None)",
     search_sorted},
    {"aten::bincount(Tensor self, Tensor? weights=None, SymInt minlength=0)", bincount},
};

}  // namespace

extern constexpr Family kSearchFamily{"Searching", kSearchRows};

}  // namespace ferrule::aten
