#include <algorithm>
#include <utility>

#include "export/coreml/table.h"

namespace ferrule::coreml {
namespace {

Values reshape_row(const Site& s) {
  const Value x = s.input(0);
  Shape shape = s.type().shape;
  if (std::ssize(shape) > kMostAxes || (shape.size() <= 1 && x.rank() <= 1)) return {alias(s, x, s.type())};
  if (shape.empty()) shape = {1};
  const auto is_open = [](const Size& extent) { return !extent.is_constant(); };
  if (std::ranges::count_if(shape, is_open) == 1) *std::ranges::find_if(shape, is_open) = -1;
  return becomes(s, "reshape", {{"x", x}, {"shape", shape}});
}

Values transpose_row(const Site& s) {
  return becomes(s, "transpose", {{"x", s.input(0)}, {"perm", s.op<ir::Transpose>().order}});
}

Values slice_row(const Site& s) {
  const auto& op = s.op<ir::Slice>();
  if (!op.step.is_constant() || !is_moderate(op.step) || op.step.constant() <= 0) return {};
  const Value x = s.input(0);
  const auto axis = static_cast<size_t>(op.axis);
  Shape begin(x.shape().size());
  Shape end(begin.size());
  Shape stride(begin.size(), 1);
  std::vector<bool> is_whole(begin.size(), true);
  begin[axis] = op.start;
  // An end that is past the axis is cut back.
  end[axis] = op.start + (op.count.is_constant() ? (op.count - 1) * op.step + 1 : op.count * op.step);
  stride[axis] = op.step;
  is_whole[axis] = false;
  return becomes(s, "slice_by_index",
                 {{"x", x},
                  {"begin", begin},
                  {"end", end},
                  {"stride", stride},
                  {"begin_mask", is_whole},
                  {"end_mask", is_whole},
                  {"squeeze_mask", std::vector<bool>(begin.size())}});
}

Values broadcast_row(const Site& s) {
  const Shape& shape = s.type().shape;
  const Value x =
      reshape(s.input(0), join(Shape(shape.size() - s.input(0).shape().size(), 1), s.input(0).shape()));
  if (x.shape() == shape) return {x};
  Shape repeats;
  ir::Type tiled = x.type();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Size& extent = tiled.shape[axis];
    // MIL cannot repeat no times. The one copy that it makes instead is cut off.
    repeats.push_back(extent == shape[axis] ? 1 : max(floor_div(shape[axis], max(extent, 1)), 1));
    extent = extent * repeats.back();
  }
  return {call(s, tiled, "tile", {{"x", x}, {"reps", repeats}})};
}

Values concat_row(const Site& s) {
  return becomes(s, "concat",
                 {{"values", s.node().inputs}, {"axis", s.op<ir::Concat>().axis}, {"interleave", false}});
}

/// MIL pads only floats, and only with a constant. This reads a slab of the value, which is put after the
/// axis.
Value padded_by_gathering(Value x, const ir::Pad& op, Value fill) {
  ir::Builder& builder = x.builder();
  for (size_t axis = 0; axis < op.before.size(); ++axis) {
    if (op.before[axis] == 0 && op.after[axis] == 0) continue;
    Shape slab = x.shape();
    const Size extent = std::exchange(slab[axis], 1);
    const Value position =
        iota(builder, op.before[axis] + extent + op.after[axis]) - size_scalar(builder, op.before[axis]);
    const Value end = size_scalar(builder, extent);
    x = gather(ir::concat({x, broadcast(fill, slab)}, static_cast<int64_t>(axis)),
               where((position >= 0) & (position < end), position, end), static_cast<int64_t>(axis));
  }
  return x;
}

Values pad_row(const Site& s) {
  const auto& op = s.op<ir::Pad>();
  const Value x = s.input(0);
  if (op.kind != PadKind::kConstant) return {};
  const Value fill = s.input(1) ? reshape(s.input(1), {}) : s.builder().scalar(0, x.dtype());
  if (product(x.shape()) == 0) return {broadcast(fill, s.type().shape)};
  if (!is_float(x.dtype()) || fill.constant() == nullptr) return {padded_by_gathering(x, op, fill)};
  Shape amounts;
  for (size_t axis = 0; axis < op.before.size(); ++axis)
    amounts.insert(amounts.end(), {op.before[axis], op.after[axis]});
  return becomes(
      s, "pad",
      {{"x", x}, {"pad", amounts}, {"mode", "constant"}, {"constant_val", fill.constant()->reals()[0]}});
}

constexpr Row kMovementTable[] = {
    {"reshape", reshape_row},     {"transpose", transpose_row}, {"slice", slice_row},
    {"broadcast", broadcast_row}, {"concat", concat_row},       {"pad", pad_row},
};

}  // namespace

constexpr std::span<const Row> kMovementRows = kMovementTable;

}  // namespace ferrule::coreml
