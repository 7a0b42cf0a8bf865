// Operators that put their input's elements into other places.
#include "import/common/formulas.h"
#include "import/common/movement.h"
#include "import/onnx/element_types.h"
#include "import/onnx/ops/common.h"
#include "import/onnx/ops/windows.h"
#include "ir/ops/bit_cast.h"

namespace ferrule::onnx {
namespace {

Value reverse_sequence(Node& n) {
  ir::Builder& builder = n.builder();
  const Value x = n.input(0);
  require_least_rank(x, 2, "the input");
  const int batch_axis = x.axis(n.integer("batch_axis", 1));
  const int time_axis = x.axis(n.integer("time_axis", 0));
  if (batch_axis + time_axis != 1) fail("of batch_axis and time_axis, one must be 0 and the other 1");
  const Value given = require_shape(n.input(1), {x.extent(batch_axis)}, "sequence_lens");
  const Value lengths = unsqueeze(checked_indices(given, x.extent(time_axis) + 1, "a length"), {time_axis});
  const Value time = positions(builder, x.extent(time_axis), time_axis, 2);
  Values indices(2, positions(builder, x.extent(batch_axis), batch_axis, 2));
  indices[static_cast<size_t>(time_axis)] = where(time < lengths, lengths - 1 - time, time);
  return reshape(index(reshape(x, {x.extent(0), x.extent(1), product(extents(x, 2, x.rank()))}), indices),
                 x.shape());
}

Value max_unpool(Node& n) {
  const Value x = n.input(0);
  require_least_rank(x, 3, "the input");
  if (!n.has("kernel_shape")) fail("the attribute kernel_shape is missing");
  Shape shape = extents(x, 0, 2);
  for (const ir::Window& window : read_windows(n, window_list(n, "kernel_shape", x.shape().size() - 2, 1))) {
    shape.push_back((x.shape()[shape.size()] - 1) * window.stride + window.span() - window.pad_before -
                    window.pad_after);
  }
  if (!is_absent(n.optional_input(2))) shape = sizes_in(n.input(2), "output_shape", kNotNegative);
  if (shape.size() != x.shape().size())
    fail("output_shape has {} entries, but needs {}", shape.size(), x.rank());
  for (const Size& extent : shape)
    n.builder().require_nonnegative(extent, "the output would have size {}", {extent});
  const Value places =
      checked_indices(require_shape(n.input(1), x.shape(), "the indices"), product(shape), "an index");
  return reshape(scatter(full(n.builder(), {product(shape)}, 0, x.dtype()), in_a_row(x), {in_a_row(places)}),
                 shape);
}

Value col2im(Node& n) {
  const Value x = n.input(0);
  require_number(x);
  require_rank(x, 3, "the input");
  const Shape image = sizes_in(n.input(1), "image_shape", kNotNegative);
  const Shape block = sizes_in(n.input(2), "block_shape", {1, kInt64Max});
  const size_t axes = image.size();
  if (axes == 0 || block.size() != axes)
    fail("image_shape has {} entries, and block_shape {}", axes, block.size());
  const Shape blocks = window_counts(n, image, block);

  const Integers strides = window_list(n, "strides", axes, 1);
  const Integers dilations = window_list(n, "dilations", axes, 1);
  const Integers pads = window_list(n, "pads", 2 * axes, 0);
  return add_up_blocks(x, {image, block, blocks, strides, dilations, pads});
}

Value center_crop_pad(Node& n) {
  Value x = n.input(0);
  const Integers axes = n.has("axes") ? distinct_axes(x, n.integers("axes")) : axis_range(0, x.rank());
  const Shape wanted = sizes_in(n.input(1), "the shape", kNotNegative);
  if (wanted.size() != axes.size()) fail("the shape has {} entries for {} axes", wanted.size(), axes.size());
  Shape before(x.shape().size(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<size_t>(axes[i]);
    const Size kept = n.builder().min(x.shape()[axis], wanted[i]);
    x = slice(x, axes[i], floor_div(x.shape()[axis] - kept, 2), kept);
    before[axis] = floor_div(wanted[i] - kept, 2);
    after[axis] = wanted[i] - kept - before[axis];
  }
  return pad(x, before, after);
}

Value bit_cast_op(Node& n) { return ir::reinterpret(n.input(0), to_dtype(n.integer("to"))); }

constexpr Operator kPlacementRows[] = {
    {"BitCast", 26, bit_cast_op}, {"CenterCropPad", 18, center_crop_pad},    {"Col2Im", 18, col2im},
    {"MaxUnpool", 9, max_unpool}, {"ReverseSequence", 10, reverse_sequence},
};

}  // namespace

extern constexpr Family kPlacementFamily{"Placing elements", kPlacementRows};

}  // namespace ferrule::onnx
