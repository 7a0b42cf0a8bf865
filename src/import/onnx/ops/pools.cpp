#include "import/common/layers.h"
#include "import/onnx/ops/common.h"
#include "import/onnx/ops/windows.h"
#include "ir/ops/reduce.h"
#include "ir/ops/windows.h"

namespace ferrule::onnx {
namespace {

Integers spatial_axes(Value x) {
  require_least_rank(x, 2, "the input");
  return axis_range(2, x.rank());
}

/// From row-major places within the spatial axes of `x` to column-major ones.
Value column_major(Value places, Value x) {
  Value result = size_scalar(x.builder(), 0);
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const Value extent = size_scalar(x.builder(), x.extent(axis));
    result = result * extent + binary(BinaryKind::kRem, places, extent);
    places = places / extent;
  }
  return result;
}

Values max_pool(Node& n) {
  const Value x = n.input(0);
  const bool by_columns = n.flag("storage_order");
  ir::Pool attributes = read_pool(n, x, PoolKind::kMax);
  attributes.with_places = n.wants(1);
  Values outputs = pool(x, attributes);
  if (!attributes.with_places) return outputs;
  const Value planes = reshape(iota(n.builder(), x.extent(0) * x.extent(1)), extents(x, 0, 2));
  const Value plane_size = size_scalar(n.builder(), product(extents(x, 2, x.rank())));
  const Value places = by_columns ? column_major(outputs[1], x) : outputs[1];
  return {outputs[0], with_trailing_axes(planes * plane_size, x.rank()) + places};
}

Value average_pool(Node& n) {
  const PoolKind kind = n.flag("count_include_pad") ? PoolKind::kAverageWithPad : PoolKind::kAverage;
  return pool(n.input(0), read_pool(n, n.input(0), kind)).front();
}

/// The p-norm, given a function that sums.
template <class Sum>
Value lp_norm(Node& n, Sum sum) {
  const Value x = widened(n.input(0));
  const int64_t p = n.integer("p", 2);
  if (p < 1) fail("p is {}, but must be 1 or more", p);
  const Value total = sum(p == 2 ? x * x : binary(BinaryKind::kPow, abs(x), p));
  return cast(p == 2 ? sqrt(total) : binary(BinaryKind::kPow, total, 1 / static_cast<double>(p)),
              n.input(0).dtype());
}

Value lp_pool(Node& n) {
  return lp_norm(n, [&](Value x) { return window_sums(x, read_pool(n, x, PoolKind::kAverageWithPad)); });
}

Value global_lp_pool(Node& n) {
  return lp_norm(n, [](Value x) { return reduce(ReduceKind::kSum, x, spatial_axes(x)); });
}

Value global_average_pool(Node& n) { return reduce(ReduceKind::kMean, n.input(0), spatial_axes(n.input(0))); }
Value global_max_pool(Node& n) { return reduce(ReduceKind::kMax, n.input(0), spatial_axes(n.input(0))); }

constexpr Operator kPoolsRows[] = {
    {"AveragePool", 7, average_pool},
    {"GlobalAveragePool", 1, global_average_pool},
    {"GlobalLpPool", 2, global_lp_pool},
    {"GlobalMaxPool", 1, global_max_pool},
    {"LpPool", 2, lp_pool},
    {"MaxPool", 1, max_pool},
};

}  // namespace

extern constexpr Family kPoolsFamily{"Pools", kPoolsRows};

ir::Pool read_pool(Node& n, Value x, PoolKind kind) {
  require_least_rank(x, 3, "the input");
  if (n.integers("kernel_shape").empty()) fail("the attribute \"kernel_shape\" is missing");
  ir::Pool attributes;
  attributes.kind = kind;
  attributes.windows = sliding_windows(n, x, window_list(n, "kernel_shape", spatial_axes(x).size(), 1));
  // Under auto_pad, the specification gives the same extents with and without ceil_mode.
  attributes.round_up = n.flag("ceil_mode") && auto_pad_of(n) == AutoPad::kExplicit;
  return attributes;
}

}  // namespace ferrule::onnx
