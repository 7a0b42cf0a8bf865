#include <algorithm>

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
  for (size_t axis = 0; axis < shape.size(); ++axis)
    repeats.push_back(x.shape()[axis] == shape[axis] ? 1 : floor_div(shape[axis], max(x.shape()[axis], 1)));
  return becomes(s, "tile", {{"x", x}, {"reps", repeats}});
}

Values concat_row(const Site& s) {
  return becomes(s, "concat",
                 {{"values", s.node().inputs}, {"axis", s.op<ir::Concat>().axis}, {"interleave", false}});
}

Values pad_row(const Site& s) {
  const auto& op = s.op<ir::Pad>();
  const Value x = s.input(0);
  if (op.kind != PadKind::kConstant || (s.input(1) && s.input(1).constant() == nullptr)) return {};
  const Value fill = s.input(1) ? reshape(s.input(1), {}) : s.builder().scalar(0, x.dtype());
  if (product(x.shape()) == 0) return {broadcast(fill, s.type().shape)};
  // MIL pads only floats. A value that is not a constant is joined on instead.
  if (!is_float(x.dtype())) return {pad(x, op.before, op.after, op.kind, alias(s, fill, fill.type()))};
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
