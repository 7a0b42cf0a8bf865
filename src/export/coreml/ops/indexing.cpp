#include "export/coreml/table.h"

namespace ferrule::coreml {
namespace {

Values gather_row(const Site& s) {
  const int axis = s.op<ir::Gather>().axis;
  const Value data = s.input(0);
  if (data.dtype() == DType::kBool) return s.computed_as(DType::kInt32);
  const Value indices = edge::from_start(s.input(1), data.extent(axis));
  if (indices.rank() == 0) return {reshape(gather(data, reshape(indices, {1}), axis), s.type().shape)};
  return becomes(s, "gather", {{"x", data}, {"indices", indices}, {"axis", axis}});
}

/// The data with its indexed axes as one, and the rest as another.
Value as_rows(Value data, int64_t indexed) {
  return reshape(data, {product(extents(data, 0, indexed)), product(extents(data, indexed, data.rank()))});
}

/// The rows that the node's inputs from `first` on pick, flat. `picked` has the shape of what they pick.
Value picked_rows(const Site& s, size_t first, Value picked) {
  const Value data = s.input(0);
  Value rows;
  int axis = 0;
  for (const Value each : std::span(s.node().inputs).subspan(first)) {
    const Size& extent = data.extent(axis++);
    const Value own = edge::from_start(each, extent);
    rows = rows ? rows * size_scalar(s.builder(), extent) + own : own;
  }
  const Shape picks = extents(picked, 0, picked.rank() - (data.rank() - axis));
  return reshape(broadcast(rows, picks), {product(picks)});
}

Values index_row(const Site& s) {
  const Value data = as_rows(s.input(0), std::ssize(s.node().inputs) - 1);
  const Value rows = picked_rows(s, 1, s.node().output());
  if (data.dtype() == DType::kBool) return s.computed_as(DType::kInt32);
  const Value y = call(s, {data.dtype(), {rows.extent(0), data.extent(1)}}, "gather",
                       {{"x", data}, {"indices", rows}, {"axis", 0}});
  return {reshape(y, s.type().shape)};
}

Values scatter_row(const Site& s) {
  constexpr const char* kModes[] = {"update", "add", "mul", "min", "max"};
  if (s.type().dtype == DType::kBool) return s.computed_as(DType::kInt32);
  if (product(s.input(1).shape()) == 0) return {s.input(0)};
  const Value data = as_rows(s.input(0), std::ssize(s.node().inputs) - 2);
  const Value rows = picked_rows(s, 2, s.input(1));
  const Value y = call(s, data.type(), "scatter",
                       {{"data", data},
                        {"indices", rows},
                        {"updates", reshape(s.input(1), {rows.extent(0), data.extent(1)})},
                        {"axis", 0},
                        {"mode", kModes[static_cast<size_t>(s.op<ir::Scatter>().kind)]}});
  return {reshape(y, s.type().shape)};
}

constexpr Row kIndexingTable[] = {{"gather", gather_row}, {"index", index_row}, {"scatter", scatter_row}};

}  // namespace

constexpr std::span<const Row> kIndexingRows = kIndexingTable;

}  // namespace ferrule::coreml
