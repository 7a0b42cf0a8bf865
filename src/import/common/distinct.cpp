#include "import/common/distinct.h"

#include "import/common/formulas.h"
#include "ir/ops/indexing.h"
#include "ir/ops/reduce.h"
#include "ir/ops/selection.h"
#include "ir/ops/transforms.h"

namespace ferrule::importing {
namespace {

/// Whether each of a sorted matrix's rows is the first of its kind.
Value begins_run(Value sorted, bool nans_are_equal) {
  const Value places = iota(sorted.builder(), sorted.extent(0));
  const Value previous = gather(sorted, maximum(places - 1, 0), 0);
  Value differs = ~equals(sorted, previous);
  if (nans_are_equal && is_float(sorted.dtype()))
    differs = differs & (equals(sorted, sorted) | equals(previous, previous));
  return reduce(ReduceKind::kMax, differs, {1}, false) | equals(places, 0);
}

Value inverse_permutation(Value order) {
  return scatter(order, iota(order.builder(), order.extent(0)), {order});
}

}  // namespace

Distinct find_distinct(Value x, int64_t axis, Grouping grouping, bool nans_are_equal) {
  const Value slices = move_axis(x, axis, 0);
  const Value rows = reshape(slices, {x.extent(axis), product(extents(slices, 1, x.rank()))});
  const Value order = grouping == Grouping::kNeighbours ? iota(x.builder(), rows.extent(0)) : sort_rows(rows);
  const Value is_new = begins_run(gather(rows, order, 0), nans_are_equal);

  Value firsts = gather(order, find_true(is_new), 0);
  Value kinds =
      gather(accumulate(ReduceKind::kSum, cast(is_new, DType::kInt64), 0) - 1, inverse_permutation(order), 0);
  if (grouping == Grouping::kByAppearance) {
    const Value by_appearance = sort_rows(unsqueeze(firsts, {1}));
    firsts = gather(firsts, by_appearance, 0);
    kinds = gather(inverse_permutation(by_appearance), kinds, 0);
  }
  const Value counts =
      scatter(full(x.builder(), firsts.shape(), 0, DType::kInt64),
              full(x.builder(), kinds.shape(), 1, DType::kInt64), {kinds}, ScatterKind::kAdd);
  return {gather(x, firsts, axis), firsts, kinds, counts};
}

}  // namespace ferrule::importing
