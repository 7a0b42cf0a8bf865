#include <algorithm>
#include <limits>

#include "export/aten/table.h"

namespace ferrule::edge {
namespace {

bool has_torch_padding(const ir::Window& window) {
  const Size& padding = window.pad_before;
  return !window.count && padding.is_constant() && padding == window.pad_after && padding.constant() >= 0 &&
         padding.constant() <= window.size / 2;
}

/// Whether every window is sure to have a tap inside the input, and has no gaps.
bool always_meets_input(const ir::Window& window) {
  return window.dilation == 1 && window.pad_before.range().max < window.size &&
         window.pad_after.range().max < window.size;
}

/// torch's own pools, over one axis or two.
Values planar_pool(const Site& s, ir::Pool op) {
  Value x = s.input(0);
  Shape shape = s.type().shape;
  if (op.windows.size() == 1) {
    op.windows.emplace(op.windows.begin());
    x = unsqueeze(x, {2});
    shape.insert(shape.begin() + 2, 1);
  }
  const ir::Window& rows = op.windows[0];
  const ir::Window& columns = op.windows[1];
  const Shape size{rows.size, columns.size};
  const Shape stride{rows.stride, columns.stride};
  const Shape padding{rows.pad_before, columns.pad_before};
  Values outputs;
  if (op.kind == PoolKind::kMax) {
    outputs = s.call_many({{x.dtype(), shape}, {DType::kInt64, shape}}, "aten::max_pool2d_with_indices",
                          {x, size, stride, padding, Shape{1, 1}, op.round_up});
  } else {
    outputs = {s.call({x.dtype(), shape}, "aten::avg_pool2d",
                      {x, size, stride, padding, op.round_up, op.kind == PoolKind::kAverageWithPad})};
  }
  for (Value& output : outputs) output = reshape(output, s.type().shape);
  return outputs;
}

/// One spatial axis of a pool.
class PoolAxis {
 public:
  PoolAxis(const Site& s, size_t index)
      : builder_(s.builder()),
        op_(s.op<ir::Pool>()),
        window_(op_.windows[index]),
        axis_(static_cast<int>(index) + 2),
        extent_(s.input(0).extent(axis_)),
        trailing_(s.input(0).rank() - axis_ - 1),
        taps_(tap_positions(builder_, window_, s.node().output().extent(axis_))) {}

  /// With an axis of taps after this one, and `outside` for those that are not in the input.
  Value taps_of(Value x, Value outside) const {
    const Value nearest = maximum(minimum(taps_, size_scalar(builder_, extent_ - 1)), 0);
    return where(aligned(lie_within(0, extent_)), gather(x, nearest, axis_), outside);
  }

  Value over_taps(ReduceKind kind, Value taps) const { return reduce(kind, taps, {axis_ + 1}, false); }
  Value beside_taps(Value x) const { return unsqueeze(x, {axis_ + 1}); }

  /// For each output, how many taps count.
  Value tap_count(DType dtype) const {
    const Value counts = op_.kind == PoolKind::kAverageWithPad
                             ? lie_within(-window_.pad_before, extent_ + window_.pad_after)
                             : lie_within(0, extent_);
    return aligned(reduce(ReduceKind::kSum, cast(counts, dtype), {1}, false));
  }

 private:
  Value lie_within(const Size& start, const Size& end) const {
    return (taps_ >= size_scalar(builder_, start)) & (taps_ < size_scalar(builder_, end));
  }
  Value aligned(Value x) const { return with_trailing_axes(x, x.rank() + trailing_); }

  ir::Builder& builder_;
  const ir::Pool& op_;
  const ir::Window& window_;
  int axis_;
  Size extent_;
  int trailing_;
  Value taps_;
};

/// Pads the input until the windows fit it exactly, which leaves a pool that torch has.
Value pool_after_padding(const Site& s, ir::Pool op) {
  const Value x = s.input(0);
  Shape before(x.shape().size());
  Shape after(x.shape().size());
  Value scale = s.builder().scalar(1, x.dtype());
  for (size_t axis = 2; axis < before.size(); ++axis) {
    ir::Window& window = op.windows[axis - 2];
    before[axis] = window.pad_before;
    after[axis] = padding_after(window, x.shape()[axis], max(s.type().shape[axis], 1));
    if (op.kind != PoolKind::kMax) scale = scale * (window.size / PoolAxis(s, axis - 2).tap_count(x.dtype()));
    window = {window.size, window.stride};
  }
  op.round_up = false;
  const Value fill =
      op.kind == PoolKind::kMax ? identity_of(s.builder(), ReduceKind::kMax, x.dtype()) : Value();
  const Value y = assume_shape(pool(pad_or_crop(x, before, after, fill), op).front(), s.type().shape);
  return uniform_value(scale) == 1.0 ? y : y * scale;
}

Value average_by_axes(const Site& s) {
  Value y = s.input(0);
  for (size_t i = 0; i < s.op<ir::Pool>().windows.size(); ++i) {
    const PoolAxis axis(s, i);
    const Value total = axis.over_taps(ReduceKind::kSum, axis.taps_of(y, s.builder().scalar(0, y.dtype())));
    y = total / maximum(axis.tap_count(y.dtype()), 1);
  }
  return y;
}

Values largest_by_axes(const Site& s) {
  const auto& op = s.op<ir::Pool>();
  ir::Builder& builder = s.builder();
  Value y = s.input(0);
  const Value least = identity_of(builder, ReduceKind::kMax, y.dtype());
  const Value nowhere = int64_scalar(builder, kInt64Max);
  const Shape image = extents(y, 2, y.rank());
  Value places = broadcast(reshape(iota(builder, product(image)), image), y.shape());
  // What a window with no tap gives.
  const double lowest = y.dtype() == DType::kFloat64 ? std::numeric_limits<double>::lowest()
                                                     : std::numeric_limits<float>::lowest();
  const Value of_nothing = is_float(y.dtype()) ? builder.scalar(lowest, y.dtype()) : least;
  for (size_t i = 0; i < op.windows.size(); ++i) {
    const PoolAxis axis(s, i);
    const Value taps = axis.taps_of(y, least);
    y = axis.over_taps(ReduceKind::kMax, taps);
    if (op.with_places) {
      const Value wins = equals(taps, axis.beside_taps(y)) | is_nan(s, taps);
      places = axis.over_taps(ReduceKind::kMin, where(wins, axis.taps_of(places, nowhere), nowhere));
    }
    if (!always_meets_input(op.windows[i])) y = where(axis.tap_count(DType::kInt64) > 0, y, of_nothing);
  }
  return {y, places};
}

bool is_planar(const Site& s) {
  const auto& op = s.op<ir::Pool>();
  return is_float(s.type().dtype) && op.windows.size() <= 2 &&
         std::ranges::all_of(op.windows, always_meets_input);
}

Values pool_row(const Site& s) {
  const auto& op = s.op<ir::Pool>();
  return is_planar(s) && std::ranges::all_of(op.windows, has_torch_padding) ? planar_pool(s, op)
                                                                            : pool_by_formula(s);
}

constexpr Row kPoolingTable[] = {{"pool", pool_row}};

}  // namespace

Values pool_by_formula(const Site& s) {
  const auto& op = s.op<ir::Pool>();
  if (!is_float(s.type().dtype) && op.kind != PoolKind::kMax) return s.computed_as(DType::kFloat64);
  if (is_planar(s) && !op.with_places) return {pool_after_padding(s, op)};
  return op.kind == PoolKind::kMax ? largest_by_axes(s) : Values{average_by_axes(s)};
}

constexpr std::span<const Row> kPoolingRows = kPoolingTable;

}  // namespace ferrule::edge
