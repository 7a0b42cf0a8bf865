#include "export/aten/table.h"

namespace ferrule::edge {
namespace {

Values reshape_row(const Site& s) { return s.becomes("aten::view_copy", {s.input(0), s.type().shape}); }

Values transpose_row(const Site& s) {
  return s.becomes("aten::permute_copy", {s.input(0), s.op<ir::Transpose>().order});
}

Values slice_row(const Site& s) {
  const auto& op = s.op<ir::Slice>();
  const Value x = s.input(0);
  ir::Builder& builder = s.builder();
  if (!op.step.is_constant() || !is_moderate(op.step) || op.step == 0) {
    const Value offsets = iota(builder, op.count) * size_scalar(builder, op.step);
    return {gather(x, offsets + size_scalar(builder, op.start), op.axis)};
  }
  if (op.step.constant() < 0)
    return {slice(flipped(s, x, op.axis), op.axis, x.extent(op.axis) - 1 - op.start, op.count, -op.step)};
  // An end that is past the axis is cut back. One that is negative would count from the other side.
  return s.becomes("aten::slice_copy.Tensor", {x, op.axis, op.start, op.start + op.count * op.step, op.step});
}

Values broadcast_row(const Site& s) { return s.becomes("aten::expand_copy", {s.input(0), s.type().shape}); }

Values concat_row(const Site& s) {
  const int axis = s.op<ir::Concat>().axis;
  const Value joined = s.call(s.type(), "aten::cat", {s.node().inputs, axis});
  Shape others = s.type().shape;
  others.erase(others.begin() + axis);
  // ExecuTorch counts no part that is empty, even if another axis makes it so.
  if (!s.portable_only() || !may_be_empty(others)) return {joined};
  return s.becomes("aten::view_copy", {joined, s.type().shape});
}

Values pad_with_constant(const Site& s) {
  const auto& op = s.op<ir::Pad>();
  const Value fill = s.input(1) ? reshape(s.input(1), {}) : s.builder().scalar(0, s.type().dtype);
  Value x = s.input(0);
  if (const ir::Tensor* known = fill.constant()) {
    Shape amounts;
    for (size_t axis = op.before.size(); axis-- > 0;)
      amounts.insert(amounts.end(), {op.before[axis], op.after[axis]});
    const Given number = is_float(x.dtype()) ? Given(known->reals()[0]) : Given(known->integers()[0]);
    return s.becomes("aten::constant_pad_nd", {x, amounts, number});
  }
  for (size_t axis = 0; axis < op.before.size(); ++axis) {
    const auto border = [&](const Size& extent) {
      Shape shape = x.shape();
      shape[axis] = extent;
      return broadcast(fill, shape);
    };
    x = ir::concat({border(op.before[axis]), x, border(op.after[axis])}, static_cast<int64_t>(axis));
  }
  return {x};
}

/// Where the element at each position, which may lie outside the axis by any distance, comes from.
Value pad_sources(PadKind kind, Value position, const Size& extent) {
  const auto at_least_one = [&](const Size& size) { return size_scalar(position.builder(), max(size, 1)); };
  if (kind == PadKind::kEdge) return minimum(maximum(position, 0), at_least_one(extent) - 1);
  const Value period = at_least_one(kind == PadKind::kWrap ? extent : 2 * extent - 2);
  const Value phase = binary(BinaryKind::kMod, position, period);
  return kind == PadKind::kWrap ? phase : minimum(phase, period - phase);
}

Values pad_row(const Site& s) {
  const auto& op = s.op<ir::Pad>();
  if (op.kind == PadKind::kConstant) return pad_with_constant(s);
  Value x = s.input(0);
  for (size_t axis = 0; axis < op.before.size(); ++axis) {
    if (op.before[axis] == 0 && op.after[axis] == 0) continue;
    const Value position =
        iota(s.builder(), s.type().shape[axis]) - size_scalar(s.builder(), op.before[axis]);
    x = gather(x, pad_sources(op.kind, position, x.shape()[axis]), static_cast<int64_t>(axis));
  }
  return {x};
}

constexpr Row kMovementTable[] = {
    {"reshape", reshape_row},     {"transpose", transpose_row}, {"slice", slice_row},
    {"broadcast", broadcast_row}, {"concat", concat_row},       {"pad", pad_row},
};

}  // namespace

constexpr std::span<const Row> kMovementRows = kMovementTable;

}  // namespace ferrule::edge
