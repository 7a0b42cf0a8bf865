#include "import/aten/operators.h"
#include "import/aten/ops/windows.h"
#include "import/common/formulas.h"
#include "import/common/layers.h"
#include "ir/ops/reduce.h"

namespace ferrule::aten {
namespace {

ir::Pool read_pool(Call& c, size_t axes, PoolKind kind) {
  if (c.sizes("kernel_size").empty()) fail("kernel_size is empty");
  const Integers sizes = window_list(c, "kernel_size", axes, 1);
  ir::Pool attributes;
  attributes.kind = kind;
  attributes.round_up = c.flag("ceil_mode");
  attributes.windows =
      read_windows(c, sizes, c.sizes("stride").empty() ? sizes : window_list(c, "stride", axes, 1));
  for (const ir::Window& window : attributes.windows) {
    if (window.pad_before.constant() > window.span() / 2)
      fail("a padding of {} is over half of a window that spans {}", window.pad_before, window.span());
  }
  return attributes;
}

template <size_t kAxes>
Item max_pool(Call& c) {
  const Value x = c.tensor("self");
  return batched_like(pool(with_batch(x, kAxes), read_pool(c, kAxes, PoolKind::kMax))[0], x);
}

/// Decomposed graphs hold this form and drop the indices, so the values come from a faster pool of their own.
template <size_t kAxes>
Item max_pool_with_indices(Call& c) {
  const Value x = c.tensor("self");
  ir::Pool attributes = read_pool(c, kAxes, PoolKind::kMax);
  attributes.with_places = true;
  return Items{max_pool<kAxes>(c), batched_like(pool(with_batch(x, kAxes), attributes)[1], x)};
}

template <size_t kAxes>
Item avg_pool(Call& c) {
  const Value input = c.tensor("self");
  const Value x = with_batch(input, kAxes);
  const bool counts_padding = c.flag("count_include_pad") || c.has("divisor_override");
  const ir::Pool attributes =
      read_pool(c, kAxes, counts_padding ? PoolKind::kAverageWithPad : PoolKind::kAverage);
  if (!c.has("divisor_override")) return batched_like(pool(x, attributes)[0], input);
  const int64_t divisor = c.integer("divisor_override");
  if (divisor == 0) fail("divisor_override cannot be 0");
  const Value sums = window_sums(widened(x), attributes);
  return batched_like(
      cast((is_float(x.dtype()) ? sums : unary(sums, UnaryKind::kRound)) / divisor, x.dtype()), input);
}

/// The stretches that an adaptive pool cuts an axis into.
struct Bins {
  Bins(ir::Builder& builder, const Size& extent, const Size& count) {
    builder.require(less(0, extent), "an empty axis cannot be pooled");
    const Value bin = positions(builder, count, 0, 2);
    const Value whole = size_scalar(builder, extent);
    const Value parts = size_scalar(builder, max(count, 1));
    const Value first = bin * whole / parts;
    const Value end = ((bin + 1) * whole + parts - 1) / parts;
    const Value reached = first + positions(builder, ceil_div(extent - 1, max(count, 1)) + 1, 1, 2);
    places = minimum(reached, end - 1);
    is_inside = reached < end;
    lengths = squeeze(end - first, {1});
  }

  /// [count, longest]. A bin that is shorter than the longest repeats its last place, which is not
  /// `is_inside`.
  Value places;
  Value is_inside;
  Value lengths;
};

/// The window that gives an axis's bins, if they are known to be equally long and evenly spaced.
std::optional<ir::Window> even_window(const Size& extent, const Size& count) {
  if (extent == count) return ir::Window();
  if (!extent.is_constant() || !count.is_constant() || count.constant() < 1) return std::nullopt;
  const int64_t stride = extent.constant() / count.constant();
  const int64_t rest = extent.constant() % count.constant();
  return stride > 0 && rest <= 1 ? std::optional(ir::Window{stride + rest, stride}) : std::nullopt;
}

Value pool_bins(Value x, int axis, const Size& count, ReduceKind kind) {
  const Bins bins(x.builder(), x.extent(axis), count);
  const Value taps = gather(x, bins.places, axis);
  if (kind == ReduceKind::kMax) return reduce(kind, taps, {axis + 1}, /*keep_axes=*/false);
  const Value counted = where(with_trailing_axes(bins.is_inside, taps.rank() - axis), taps, 0);
  return reduce(ReduceKind::kSum, counted, {axis + 1}, /*keep_axes=*/false) /
         with_trailing_axes(cast(bins.lengths, x.dtype()), x.rank() - axis);
}

Value adaptive_pool(Call& c, size_t axes, ReduceKind kind) {
  const Value input = c.tensor("self");
  require_float(input);
  Value x = widened(with_batch(input, axes));
  const Shape counts = c.sizes("output_size", axes);
  Integers whole_axes;
  for (int axis = 2; axis < x.rank(); ++axis) {
    if (counts.end()[axis - x.rank()] == 1) whole_axes.push_back(axis);
  }
  x = reduce(kind, x, whole_axes);
  ir::Pool attributes;
  attributes.kind = kind == ReduceKind::kMax ? PoolKind::kMax : PoolKind::kAverage;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Size& count = counts.end()[axis - x.rank()];
    const std::optional<ir::Window> window = even_window(x.extent(axis), count);
    attributes.windows.push_back(window.value_or(ir::Window()));
    if (!window) x = pool_bins(x, axis, count, kind);
  }
  if (extents(x, 2, x.rank()) != counts) x = pool(x, attributes)[0];
  return batched_like(cast(x, input.dtype()), input);
}

template <size_t kAxes>
Item adaptive_avg_pool(Call& c) {
  return adaptive_pool(c, kAxes, ReduceKind::kMean);
}

/// [N, C, spatial...] as [N * C, the spatial axes together].
Value as_planes(Value x) { return reshape(x, {x.extent(0) * x.extent(1), product(extents(x, 2, x.rank()))}); }

Value places_of_largest(Value x, const Shape& counts) {
  ir::Builder& builder = x.builder();
  Value places = full(builder, {1, 1}, 0, DType::kInt64);
  for (size_t i = 0; i < counts.size(); ++i) {
    const Size& extent = x.shape()[2 + i];
    const Value crossed = unsqueeze(places, {1, 3}) * size_scalar(builder, extent) +
                          unsqueeze(Bins(builder, extent, counts[i]).places, {0, 2});
    places = reshape(crossed, {product(extents(crossed, 0, 2)), product(extents(crossed, 2, 4))});
  }
  const Value best = squeeze(arg_reduce(gather(as_planes(x), places, 1), 2, false, false), {2});
  return reshape(index(places, {iota(builder, places.extent(0)), best}), join(extents(x, 0, 2), counts));
}

template <size_t kAxes>
Item adaptive_max_pool(Call& c) {
  const Value x = c.tensor("self");
  const Value largest = adaptive_pool(c, kAxes, ReduceKind::kMax);
  return Values{largest,
                batched_like(places_of_largest(with_batch(x, kAxes), c.sizes("output_size", kAxes)), x)};
}

/// Planes of zeros with those extents, and `values` at the places that a pool gave.
Value put_back(Value values, Value indices, const Shape& spatial, ScatterKind kind) {
  ir::Builder& builder = values.builder();
  const Value x = with_batch(values, spatial.size());
  const Value places =
      with_batch(require_shape(as_int64(indices, "indices"), values.shape(), "indices"), spatial.size());
  const Size planes = x.extent(0) * x.extent(1);
  const Value y = scatter(full(builder, {planes, product(spatial)}, 0, x.dtype()), as_planes(x),
                          {positions(builder, planes, 0, 2), as_planes(places)}, kind);
  return batched_like(reshape(y, join(extents(x, 0, 2), spatial)), values);
}

template <size_t kAxes>
Item max_unpool(Call& c) {
  c.ignore({"stride", "padding"});
  return put_back(c.tensor("self"), c.tensor("indices"), c.sizes("output_size", kAxes),
                  ScatterKind::kReplace);
}

Item max_pool2d_backward(Call& c) {
  // The indices tell all that the windows would.
  c.ignore({"kernel_size", "stride", "padding", "dilation", "ceil_mode"});
  return put_back(c.tensor("grad_output"), c.tensor("indices"), extents(c.tensor("self"), -2, 0),
                  ScatterKind::kAdd);
}

constexpr Row kRows[] = {
    {"aten::adaptive_avg_pool1d(Tensor self, int[1] output_size)", adaptive_avg_pool<1>},
    {"aten::adaptive_avg_pool2d(Tensor self, SymInt[2] output_size)", adaptive_avg_pool<2>},
    {"aten::_adaptive_avg_pool2d(Tensor self, SymInt[2] output_size)", adaptive_avg_pool<2>},
    {"aten::adaptive_avg_pool3d(Tensor self, SymInt[3] output_size)", adaptive_avg_pool<3>},
    {"aten::_adaptive_avg_pool3d(Tensor self, SymInt[3] output_size)", adaptive_avg_pool<3>},
    {"aten::adaptive_max_pool1d(Tensor self, int[1] output_size)", adaptive_max_pool<1>},
    {"aten::adaptive_max_pool2d(Tensor self, int[2] output_size)", adaptive_max_pool<2>},
    {"aten::adaptive_max_pool3d(Tensor self, int[3] output_size)", adaptive_max_pool<3>},
    {"aten::avg_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=[0], bool "
     "ceil_mode=False, bool count_include_pad=True)",
     avg_pool<1>},
    {"aten::avg_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, bool "
     "ceil_mode=False, bool count_include_pad=True, int? divisor_override=None)",
     avg_pool<2>},
    {"aten::avg_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, bool "
     "ceil_mode=False, bool count_include_pad=True, int? divisor_override=None)",
     avg_pool<3>},
    {"aten::max_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=[0], int[1] "
     "dilation=[1], bool ceil_mode=False)",
     max_pool<1>},
    {"aten::max_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] "
     "dilation=1, bool ceil_mode=False)",
     max_pool<2>},
    {"aten::max_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, int[3] "
     "dilation=1, bool ceil_mode=False)",
     max_pool<3>},
    {"aten::max_pool1d_with_indices(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=[0], "
     "int[1] dilation=[1], bool ceil_mode=False)",
     max_pool_with_indices<1>},
    {"aten::max_pool2d_with_indices(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, "
     "int[2] dilation=1, bool ceil_mode=False)",
     max_pool_with_indices<2>},
    {"aten::max_pool3d_with_indices(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, "
     "int[3] dilation=1, bool ceil_mode=False)",
     max_pool_with_indices<3>},
    {"aten::max_pool2d_with_indices_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] "
     "stride, int[2] padding, int[2] dilation, bool ceil_mode, Tensor indices)",
     max_pool2d_backward},
    {"aten::max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size)", max_unpool<2>},
    {"aten::max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, int[3] stride, int[3] padding)",
     max_unpool<3>},
};

}  // namespace

extern constexpr Family kPoolFamily{"Pools", kRows};

}  // namespace ferrule::aten
