#include "ir/ops/indexing.h"
#include "import/common/movement.h"
#include "import/onnx/ops/common.h"

namespace ferrule::onnx {
namespace {

Value gather_op(Node& n) { return gather(n.input(0), n.input(1), n.integer("axis", 0)); }

Value as_indices(Value x) {
  require_integers(x, "the indices");
  return cast(x, DType::kInt64);
}

Indexed element_indices(Node& n) {
  const Value data = n.input(0);
  return index_elements(data, as_indices(n.input(1)), data.axis(n.integer("axis", 0)));
}

Value gather_elements(Node& n) {
  const auto [data, indices] = element_indices(n);
  return reshape(index(data, indices), n.input(1).shape());
}

/// Splits the tuples along the last axis of input 1. The first `batch_axes` axes index themselves.
/// Empty tuples address the whole of the data, which then has an axis of extent 1 put before it.
Indexed tuple_indices(Node& n, int64_t batch_axes) {
  const Value data = n.input(0);
  const Value tuples = as_indices(n.input(1));
  require_least_rank(tuples, 1, "the indices");
  if (!tuples.extent(-1).is_constant()) {
    unsupported("the rank depends on the indices' last extent, which is {}: fix it with --shape",
                tuples.extent(-1));
  }
  const int64_t length = tuples.extent(-1).constant();
  if (batch_axes < 0 || batch_axes >= tuples.rank() || batch_axes + length > data.rank()) {
    fail("indices of shape {}, with {} batch axes, do not fit data of shape {}", to_string(tuples.shape()),
         batch_axes, to_string(data.shape()));
  }
  const Shape shape = extents(tuples, 0, tuples.rank() - 1);
  if (length == 0 && batch_axes == 0)
    return {unsqueeze(data, {0}), {full(n.builder(), shape, 0, DType::kInt64)}};
  Values indices;
  for (int axis = 0; axis < batch_axes; ++axis) {
    n.builder().require(either(equal(data.extent(axis), tuples.extent(axis)), equal(data.extent(axis), 1)),
                        "the data has a batch of {}, but the indices one of {}",
                        {data.extent(axis), tuples.extent(axis)});
    const Value own = positions(n.builder(), data.extent(axis), axis, tuples.rank() - 1);
    indices.push_back(length == 0 ? broadcast(own, shape) : own);
  }
  for (int64_t i = 0; i < length; ++i) indices.push_back(pick(tuples, -1, i));
  return {data, indices};
}

Value gather_nd(Node& n) {
  const Indexed tuples = tuple_indices(n, n.integer("batch_dims", 0));
  return index(tuples.data, tuples.indices);
}

/// The mean of each element and its updates. An integer's is rounded down.
Value scatter_mean(Value data, Value updates, const Values& indices) {
  ir::Builder& builder = data.builder();
  require_number(data);
  const Value counts = scatter(full(builder, data.shape(), 1, DType::kInt64),
                               full(builder, updates.shape(), 1, DType::kInt64), indices, ScatterKind::kAdd);
  if (is_float(data.dtype())) {
    const auto wide = [](Value x) { return cast(x, DType::kFloat64); };
    return cast(scatter(wide(data), wide(updates), indices, ScatterKind::kAdd) / wide(counts), data.dtype());
  }
  // Summing quotients and remainders apart gives the exact mean where the plain sum would overflow.
  const DType dtype = is_signed_integer(data.dtype()) ? DType::kInt64 : DType::kUInt64;
  const Value divisors = cast(counts, dtype);
  const auto total = [&](BinaryKind part) {
    return scatter(binary(part, cast(data, dtype), divisors),
                   binary(part, cast(updates, dtype), index(divisors, indices)), indices, ScatterKind::kAdd);
  };
  const Value remainders = total(BinaryKind::kRem);
  const Value carried = (remainders - binary(BinaryKind::kMod, remainders, divisors)) / divisors;
  return cast(total(BinaryKind::kDiv) + carried, data.dtype());
}

Value scatter_reduced(Node& n, Value data, Value updates, const Values& indices) {
  ir::require_same_dtype({data, updates});
  if (n.has("reduction") && n.text("reduction") == "mean") return scatter_mean(data, updates, indices);
  return scatter(data, updates, indices,
                 n.choice<ScatterKind>("reduction", {{"none", ScatterKind::kReplace},
                                                     {"add", ScatterKind::kAdd},
                                                     {"mul", ScatterKind::kMul},
                                                     {"min", ScatterKind::kMin},
                                                     {"max", ScatterKind::kMax}}));
}

Value scatter_elements(Node& n) {
  const auto [data, indices] = element_indices(n);
  Value updates = n.input(2);
  require_rank(updates, n.input(0).rank(), "the updates");
  if (data.rank() < updates.rank()) updates = around_axis(updates, updates.axis(n.integer("axis", 0)));
  return reshape(scatter_reduced(n, data, updates, indices), n.input(0).shape());
}

Value scatter_nd(Node& n) {
  const auto [data, indices] = tuple_indices(n, 0);
  return reshape(scatter_reduced(n, data, n.input(2), indices), n.input(0).shape());
}

Value one_hot(Node& n) {
  Value indices = cast(n.input(0), DType::kInt64);
  const Value depth = cast(scalar_of(n.input(1), "the depth"), DType::kInt64);
  const Value values = reshape(n.input(2), {2});
  if (n.opset() >= 11) indices = where(indices < 0, indices + depth, indices);
  const int64_t given_axis = n.integer("axis", -1);
  indices = unsqueeze(indices, {given_axis});
  const Size classes = sizes_in(depth, "the depth", kNotNegative).front();
  const Value is_hot =
      equals(indices, positions(n.builder(), classes, indices.axis(given_axis), indices.rank()));
  return where(is_hot, pick(values, 0, 1), pick(values, 0, 0));
}

constexpr Operator kIndexingRows[] = {
    {"Gather", 1, gather_op},         {"GatherElements", 11, gather_elements},
    {"GatherND", 11, gather_nd},      {"OneHot", 9, one_hot},
    {"Scatter", 9, scatter_elements}, {"ScatterElements", 11, scatter_elements},
    {"ScatterND", 11, scatter_nd},
};

}  // namespace

extern constexpr Family kIndexingFamily{"Gathering and scattering", kIndexingRows};

}  // namespace ferrule::onnx
