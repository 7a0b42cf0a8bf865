#include "ir/ops/selection.h"
#include "export/aten/table.h"
#include "ir/ops/transforms.h"

namespace ferrule::edge {
namespace {

/// Along the last axis. Which of equal elements comes first is left open.
Values loose_top_k(const Site& s, Value x, const Size& count, bool smallest) {
  Shape shape = x.shape();
  shape.back() = count;
  return s.call_many({{x.dtype(), shape}, {DType::kInt64, shape}}, "aten::topk",
                     {x, count, x.rank() - 1, !smallest, true});
}

Value along_rows(const Site& s, Value x, Value places) {
  return s.call({x.dtype(), places.shape()}, "aten::gather", {x, x.rank() - 1, places});
}

Value are_tied(const Site& s, Value a, Value b) {
  return is_float(a.dtype()) ? equals(a, b) | (is_nan(s, a) & is_nan(s, b)) : equals(a, b);
}

/// The places of `best`, with the earlier of equals first. It ranks integers that have no ties.
Value stable_places(const Site& s, Value x, Value best, bool smallest) {
  ir::Builder& builder = s.builder();
  const Size& count = best.extent(-1);
  const Value extent = size_scalar(builder, x.extent(-1));
  const Value position = iota(builder, x.extent(-1));
  // A copy of the first element before the rest serves a count of 0 too.
  Shape one_before(x.shape().size());
  one_before.back() = 1;
  const Value previous =
      ir::concat({slice(pad(best, Shape(one_before.size()), one_before), -1, 0, 1), best}, -1);

  // All that beat the last of the best are chosen, and then the earliest of those that equal it.
  const Value last = slice(previous, -1, count, 1);
  const Value is_less = smallest ? (x < last) | is_nan(s, last) : (last < x) | is_nan(s, x);
  const Value tier = where(are_tied(s, x, last), extent, where(is_less, 0, 2 * extent));
  const Value chosen = loose_top_k(s, tier + position, count, true)[1];

  const Value places = along_rows(s, chosen, loose_top_k(s, along_rows(s, x, chosen), count, smallest)[1]);
  const Value starts_run = ~are_tied(s, best, slice(previous, -1, 0, count));
  const Value run = accumulate(ReduceKind::kSum, cast(starts_run, DType::kInt64), -1) * extent;
  return loose_top_k(s, run + places, count, true)[0] - run;
}

Values top_k_row(const Site& s) {
  const auto& op = s.op<ir::TopK>();
  const Value x = move_axis(s.input(0), op.axis, -1);
  Values best = loose_top_k(s, x, s.node().output().extent(op.axis), op.smallest);
  if (s.is_used(1)) best[1] = stable_places(s, x, best[0], op.smallest);
  return {move_axis(best[0], -1, op.axis), move_axis(best[1], -1, op.axis)};
}

/// By one column after the other, from the last.
Values sort_rows_row(const Site& s) {
  const Value x = s.input(0).dtype() == DType::kBool ? cast(s.input(0), DType::kUInt8) : s.input(0);
  const Size& rows = x.extent(0);
  const auto by_column = [&](Value turn, const Values& order) {
    const Value column = gather(gather(x, -1 - turn, 1), order[0], 0);
    return Values{gather(order[0], top_k(column, 0, rows, true)[1], 0)};
  };
  const Values unsorted{iota(s.builder(), rows)};
  return x.extent(1) == 1 ? by_column(int64_scalar(s.builder(), 0), unsorted)
                          : carry_through(x.extent(1), unsorted, by_column);
}

/// `rows` where `keeps` holds, at the start of `room` rows, and their count. No shape depends on the data.
Values compacted(Value rows, Value keeps, const Size& room) {
  ir::Builder& builder = rows.builder();
  const Value ones = cast(keeps, DType::kInt64);
  // The others go to a spare row, which is cut off.
  const Value places = where(keeps, accumulate(ReduceKind::kSum, ones, 0) - 1, size_scalar(builder, room));
  const Value empty = full(builder, join({room + 1}, extents(rows, 1, rows.rank())), 0, rows.dtype());
  return {slice(scatter(empty, rows, {places}), 0, 0, room), reduce(ReduceKind::kSum, ones, {0}, false)};
}

Values find_true_row(const Site& s) {
  const Size& count = s.input(0).extent(0);
  return compacted(iota(s.builder(), count), s.input(0), count);
}

/// The corners of boxes [..., 4], as [..., 2] each.
struct Corners {
  Value low;
  Value high;

  Corners(Value boxes, bool are_centred) {
    const Value first = slice(boxes, -1, 0, 2);
    const Value second = slice(boxes, -1, 2, 2);
    low = are_centred ? first - second / 2 : minimum(first, second);
    high = are_centred ? first + second / 2 : maximum(first, second);
  }
};

Value area_of(Value sides) { return pick(sides, -1, 0) * pick(sides, -1, 1); }

Value overlap_exceeds(const Corners& a, const Corners& b, Value threshold) {
  const Value shared = area_of(maximum(minimum(a.high, b.high) - maximum(a.low, b.low), 0));
  return shared / (area_of(a.high - a.low) + area_of(b.high - b.low) - shared) > threshold;
}

/// Each pass takes the best box that is left of every class, and drops those that overlap it.
Values suppress_row(const Site& s) {
  const auto& op = s.op<ir::Suppress>();
  ir::Builder& builder = s.builder();
  const Value scores = s.input(1);
  const Size& batch = scores.extent(0);
  const Size& classes = scores.extent(1);
  const Size& count = scores.extent(2);
  if (product(scores.shape()) == 0)
    return {full(builder, s.type().shape, 0, DType::kInt64), int64_scalar(builder, 0)};
  const Value member = positions(builder, batch, 0, 3);
  // The boxes of each class, from the best to the worst: [B, C, N, 4].
  const Value order = assume_shape(top_k(scores, 2, count, false)[1], scores.shape());
  const Value boxes = assume_shape(index(s.input(0), {member, order}), join(scores.shape(), {4}));
  const Value most = minimum(s.input(2), size_scalar(builder, op.most));
  const auto goes_on = [&](Value turn, Value waiting) {
    return (turn < most) & reduce(ReduceKind::kMax, waiting, {0, 1, 2}, false);
  };
  const Value none = full(builder, scores.shape(), 0, DType::kBool);
  const Value candidates = s.input(4) ? along_rows(s, scores, order) > s.input(4) : ~none;
  const Value zero = int64_scalar(builder, 0);

  const Value chosen = ir::loop({goes_on(zero, candidates), zero, candidates, none}, [&](const Values& now) {
    const Value best = arg_reduce(cast(now[2], DType::kInt32), 2, false, false);
    const Value is_taken = equals(iota(builder, count), best) & now[2];
    const Value box = index(boxes, {member, positions(builder, classes, 1, 3), best});
    const Value overlaps = overlap_exceeds({boxes, op.centred_boxes}, {box, op.centred_boxes}, s.input(3));
    const Value waiting = assume_shape(now[2] & ~(is_taken | overlaps), scores.shape());
    return Values{goes_on(now[1] + 1, waiting), now[1] + 1, waiting,
                  assume_shape(now[3] | is_taken, scores.shape())};
  })[3];

  const Size total = product(scores.shape());
  const Values columns{reshape(flat_positions(builder, scores.shape(), 0), {total, 1}),
                       reshape(flat_positions(builder, scores.shape(), 1), {total, 1}),
                       reshape(order, {total, 1})};
  return compacted(concat(columns, 1), reshape(chosen, {total}), s.type().shape[0]);
}

constexpr Row kSelectionTable[] = {{"top_k", top_k_row},
                                   {"sort_rows", sort_rows_row},
                                   {"find_true", find_true_row},
                                   {"suppress", suppress_row}};

}  // namespace

constexpr std::span<const Row> kSelectionRows = kSelectionTable;

}  // namespace ferrule::edge
