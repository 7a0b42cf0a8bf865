#include <algorithm>

#include "export/aten/table.h"

namespace ferrule::edge {
namespace {

Values gather_row(const Site& s) {
  const int axis = s.op<ir::Gather>().axis;
  const Value data = s.input(0);
  const Value indices = from_start(s.input(1), data.extent(axis));
  ir::Type picked = data.type();
  const Size& count = picked.shape[static_cast<size_t>(axis)] = product(indices.shape());
  return {
      reshape(s.call(picked, "aten::index_select", {data, axis, reshape(indices, {count})}), s.type().shape)};
}

/// The node's inputs from `first` on, each spread over `shape` and then flat. Those of rank 0 would mean
/// something else to torch, and the portable kernels have a limit on rank.
Values flat_indices(const Site& s, size_t first, const Shape& shape) {
  Values indices;
  for (const Value each : std::span(s.node().inputs).subspan(first))
    indices.push_back(reshape(broadcast(cast(each, DType::kInt64), shape), {product(shape)}));
  return indices;
}

Values index_row(const Site& s) {
  const Value data = s.input(0);
  const Shape tail = extents(data, std::ssize(s.node().inputs) - 1, data.rank());
  const Shape picks(s.type().shape.begin(), s.type().shape.end() - std::ssize(tail));
  const Value rows = s.call({data.dtype(), join({product(picks)}, tail)}, "aten::index.Tensor",
                            {data, flat_indices(s, 1, picks)});
  return {reshape(rows, s.type().shape)};
}

/// One update after the other, since several may meet in one place.
Value scatter_in_turn(Value data, Value updates, const Values& indices, BinaryKind kind) {
  return carry_through(updates.extent(0), {data},
                       [&](Value turn, const Values& carried) {
                         Values place;
                         for (const Value each : indices) place.push_back(gather(each, turn, 0));
                         const Value combined =
                             binary(kind, index(carried[0], place), gather(updates, turn, 0));
                         return Values{scatter(carried[0], combined, place)};
                       })
      .front();
}

Value scatter_reduce(const Site& s, Value updates, const Values& indices, const char* reduction) {
  const Value data = s.input(0);
  const Shape indexed = extents(data, 0, std::ssize(indices));
  const Value rows = reshape(data, join({product(indexed)}, extents(updates, 1, updates.rank())));
  const Value row = index(reshape(iota(s.builder(), product(indexed)), indexed), indices);
  const Value places = broadcast(with_trailing_axes(row, updates.rank()), updates.shape());
  return reshape(s.call(rows.type(), "aten::scatter_reduce.two", {rows, 0, places, updates, reduction}),
                 data.shape());
}

Values scatter_row(const Site& s) {
  const Value data = s.input(0);
  const ScatterKind kind = s.op<ir::Scatter>().kind;
  if (data.dtype() == DType::kBool && kind != ScatterKind::kReplace) return s.computed_as(DType::kInt64);
  const Shape tail = extents(data, std::ssize(s.node().inputs) - 2, data.rank());
  const Shape picks = extents(s.input(1), 0, s.input(1).rank() - std::ssize(tail));
  const Value updates = reshape(s.input(1), join({product(picks)}, tail));
  const Values indices = flat_indices(s, 2, picks);
  if (kind == ScatterKind::kReplace || kind == ScatterKind::kAdd)
    return s.becomes("aten::index_put", {data, indices, updates, kind == ScatterKind::kAdd});

  constexpr std::pair<BinaryKind, const char*> kReductions[] = {
      {BinaryKind::kMul, "prod"}, {BinaryKind::kMin, "amin"}, {BinaryKind::kMax, "amax"}};
  const auto& [combine, name] =
      kReductions[static_cast<size_t>(kind) - static_cast<size_t>(ScatterKind::kMul)];
  return {s.portable_only() ? scatter_in_turn(data, updates, indices, combine)
                            : scatter_reduce(s, updates, indices, name)};
}

constexpr Row kIndexingTable[] = {{"gather", gather_row}, {"index", index_row}, {"scatter", scatter_row}};

}  // namespace

Value from_start(Value indices, const Size& extent) {
  indices = cast(indices, DType::kInt64);
  if (const ir::Tensor* known = indices.constant()) {
    if (std::ranges::all_of(known->compact().integers(), [](int64_t index) { return index >= 0; }))
      return indices;
  }
  return where(indices < 0, indices + size_scalar(indices.builder(), extent), indices);
}

constexpr std::span<const Row> kIndexingRows = kIndexingTable;

}  // namespace ferrule::edge
