#include "ir/ops/selection.h"

#include "ir/ops.h"

namespace ferrule::ir {
namespace {

/// The part of a list that is filled.
Value counted_rows(const Values& list_and_count) {
  const Value list = list_and_count[0];
  return slice(list, 0, 0, to_sizes(list_and_count[1], {0, list.extent(0).range().max})[0]);
}

}  // namespace

std::string TopK::attributes() const { return fmt::format("{} axis={}", smallest ? "min" : "max", axis); }

std::vector<Type> TopK::infer(const Values& inputs, Builder& builder) const {
  require_number(inputs[0]);
  const Size& extent = inputs[0].extent(axis);
  for (const Size& margin : {count, extent - count})
    builder.require_nonnegative(margin, "cannot take the top {} of {} elements", {count, extent});
  Shape shape = inputs[0].shape();
  // The cap changes nothing, but tells the planner that the outputs are bounded wherever the input is.
  shape[static_cast<size_t>(axis)] = count.range().max > extent.range().max ? min(count, extent) : count;
  return {{inputs[0].dtype(), shape}, {DType::kInt64, shape}};
}

AxisMap TopK::axes(const Node& node) const {
  AxisMap map;
  keep_axes(map, node, 0, {axis});
  return map;
}

std::vector<Type> SortRows::infer(const Values& inputs, Builder& /*builder*/) const {
  if (inputs[0].rank() != 2) fail("only a matrix has rows to sort, not {}", inputs[0].type().to_string());
  return {{DType::kInt64, {inputs[0].extent(0)}}};
}

std::vector<Type> FindTrue::infer(const Values& inputs, Builder& /*builder*/) const {
  if (inputs[0].dtype() != DType::kBool || inputs[0].rank() != 1)
    fail("expected a bool vector, not {}", inputs[0].type().to_string());
  return {{DType::kInt64, inputs[0].shape()}, {DType::kInt64, {}}};
}

std::vector<Type> Suppress::infer(const Values& inputs, Builder& builder) const {
  const Value boxes = inputs[0];
  const Value scores = inputs[1];
  for (const Value input : {boxes, scores}) {
    if (input.dtype() != DType::kFloat32 || input.rank() != 3)
      fail("the boxes and the scores must be float32 of rank 3, not {}", input.type().to_string());
  }
  for (size_t i = 2; i < inputs.size(); ++i) {
    const Type expected{i == 2 ? DType::kInt64 : DType::kFloat32, {}};
    if (inputs[i] && inputs[i].type() != expected)
      fail("input {} must be {}, not {}", i, expected.to_string(), inputs[i].type().to_string());
  }
  builder.require_equal(boxes.extent(2), 4, "a box has {} numbers, and needs {}");
  builder.require_equal(boxes.extent(0), scores.extent(0),
                        "the boxes have a batch of {}, and the scores of {}");
  builder.require_equal(boxes.extent(1), scores.extent(2), "there are {} boxes, but scores for {}");
  return {{DType::kInt64, {scores.extent(0) * scores.extent(1) * most, 3}}, {DType::kInt64, {}}};
}

Values top_k(Value x, int64_t axis, const Size& count, bool smallest) {
  auto op = std::make_shared<TopK>();
  op->axis = x.axis(axis);
  op->count = count;
  op->smallest = smallest;
  return x.builder().add(std::move(op), {x});
}

Value sort_rows(Value x) { return x.builder().add_one(SortRows(), {x}); }

Value find_true(Value x) {
  const Value flat = reshape(cast(x, DType::kBool), {product(x.shape())});
  return counted_rows(x.builder().add(std::make_shared<FindTrue>(), {flat}));
}

Value suppress(const Values& inputs, bool centred_boxes) {
  Builder& builder = inputs[0].builder();
  auto op = std::make_shared<Suppress>();
  op->centred_boxes = centred_boxes;
  op->most = inputs[1].extent(-1);
  // Exporters write "no limit" as the largest int64.
  if (const std::optional<Shape> limit = known_sizes(inputs[2]); limit && is_moderate(limit->at(0)))
    op->most = builder.min(op->most, builder.max(limit->at(0), 0));
  return counted_rows(builder.add(std::move(op), inputs));
}

}  // namespace ferrule::ir
