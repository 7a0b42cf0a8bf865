#include "ir/ops/indexing.h"

#include <algorithm>

#include "ir/ops.h"

namespace ferrule::ir {
namespace {

void require_index_type(Value indices) {
  if (indices.dtype() != DType::kInt32 && indices.dtype() != DType::kInt64)
    fail("indices must be int32 or int64, not {}", name_of(indices.dtype()));
}

/// Kernels see the indexed axes beside the result's.
void require_room(size_t indexed, size_t rank) {
  if (indexed + rank > kMaxRank)
    unsupported("indexing {} axes for a result of {} is past the limit of {} together", indexed, rank,
                kMaxRank);
}

Shape indexed_shape(Builder& builder, Value data, const Values& indices) {
  if (indices.empty() || indices.size() > data.shape().size())
    fail("cannot index {} axes of {}", indices.size(), to_string(data.shape()));
  require_same_dtype(indices);
  require_index_type(indices[0]);
  Shape shape;
  for (const Value each : indices) shape = broadcast_shapes(builder, shape, each.shape());
  shape.insert(shape.end(), data.shape().begin() + std::ssize(indices), data.shape().end());
  require_room(indices.size(), shape.size());
  return shape;
}

}  // namespace

std::string Gather::attributes() const { return fmt::format("axis={}", axis); }

std::vector<Type> Gather::infer(const Values& inputs, Builder& /*builder*/) const {
  require_index_type(inputs[1]);
  Type type = inputs[0].type();
  type.shape.insert(type.shape.erase(type.shape.begin() + axis), inputs[1].shape().begin(),
                    inputs[1].shape().end());
  require_room(1, type.shape.size());
  return {type};
}

Value Gather::simplify(const Values& inputs) const {
  constexpr int64_t kMostIndices = 1 << 16;
  const Value data = inputs[0];
  const Tensor* indices = inputs[1].constant();
  if (indices == nullptr || indices->count() == 0 || indices->count() > kMostIndices) return {};

  // Indices at even steps, all counted from the same end, are a slice.
  const std::vector<int64_t> values = indices->integers();
  const auto [least, most] = std::ranges::minmax(values);
  if ((least < 0) != (most < 0) || least < -kInt64Max / 2 || most > kInt64Max / 2) return {};
  const int64_t step = values.size() > 1 ? values[1] - values[0] : 1;
  for (size_t i = 1; i < values.size(); ++i) {
    if (step == 0 || values[i] - values[i - 1] != step) return {};
  }
  const Size& extent = data.extent(axis);
  data.builder().require_nonnegative(least < 0 ? extent + least : extent - most - 1,
                                     "index {} is out of range for an axis of size {}",
                                     {least < 0 ? least : most, extent});
  const Value part = slice(data, axis, (least < 0 ? extent : 0) + values[0], std::ssize(values), step);
  return reshape(part, infer(inputs, data.builder())[0].shape);
}

AxisMap Gather::axes(const Node& node) const {
  const int added = node.input(1).rank();
  AxisMap map;
  for (int i = 0; i < node.input(0).rank(); ++i) {
    if (i != axis) map.push_back({0, i, i < axis ? i : i + added - 1});
  }
  for (int i = 0; i < added; ++i) map.push_back({1, i, axis + i});
  return map;
}

std::vector<Type> Index::infer(const Values& inputs, Builder& builder) const {
  return {{inputs[0].dtype(), indexed_shape(builder, inputs[0], {inputs.begin() + 1, inputs.end()})}};
}

std::string Scatter::attributes() const {
  constexpr const char* kNames[] = {"replace", "add", "mul", "min", "max"};
  return kNames[static_cast<size_t>(kind)];
}

std::vector<Type> Scatter::infer(const Values& inputs, Builder& builder) const {
  const Value updates = inputs[1];
  require_same_dtype({inputs[0], updates});
  const Shape expected = indexed_shape(builder, inputs[0], {inputs.begin() + 2, inputs.end()});
  if (expected.size() != updates.shape().size()) {
    fail("the updates have shape {}, but the indices pick {}", to_string(updates.shape()),
         to_string(expected));
  }
  for (size_t axis = 0; axis < expected.size(); ++axis) {
    builder.require_equal(updates.shape()[axis], expected[axis],
                          "the updates have size {} where the indices pick {}");
  }
  return {inputs[0].type()};
}

Value gather(Value data, Value indices, int64_t axis) {
  Gather op;
  op.axis = data.axis(axis);
  return data.builder().add_one(std::move(op), {data, indices});
}

Value index(Value data, const Values& indices) {
  Values inputs{data};
  inputs.insert(inputs.end(), indices.begin(), indices.end());
  return data.builder().add_one(Index(), std::move(inputs));
}

Value scatter(Value data, Value updates, const Values& indices, ScatterKind kind) {
  Scatter op;
  op.kind = kind;
  Values inputs{data, updates};
  inputs.insert(inputs.end(), indices.begin(), indices.end());
  return data.builder().add_one(std::move(op), std::move(inputs));
}

}  // namespace ferrule::ir
