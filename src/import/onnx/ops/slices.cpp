#include <algorithm>

#include "import/common/movement.h"
#include "import/onnx/ops/common.h"

namespace ferrule::onnx {
namespace {

Shape clamp_constants(Shape sizes) {
  for (Size& size : sizes) {
    if (size.is_constant()) size = std::clamp(size.constant(), -kBeyond, kBeyond);
  }
  return sizes;
}

/// Starts, ends or steps, within ±kBeyond.
Shape slice_operand(Value x, std::string_view what) {
  if (known_sizes(x) || !is_integer(x.dtype())) return clamp_constants(sizes_in(x, what));
  return sizes_in(minimum(maximum(cast(x, DType::kInt64), -kBeyond), kBeyond), what);
}

Value slice_op(Node& n) {
  Value x = n.input(0);
  const auto operand = [&](size_t input, std::string_view name) {
    return n.opset() < 10 ? clamp_constants(ir::to_shape(n.integers(name)))
                          : slice_operand(n.input(input), fmt::format("the {}", name));
  };
  const Shape starts = operand(1, "starts");
  const Shape ends = operand(2, "ends");
  Integers axes = axes_of(n, 3, 10).value_or(Integers{});
  axes = distinct_axes(x, axes.empty() ? axis_range(0, std::ssize(starts)) : axes);
  const bool has_steps = n.opset() >= 10 && !is_absent(n.optional_input(4));
  const Shape steps = has_steps ? operand(4, "steps") : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("there are {} starts, {} ends, {} axes and {} steps", starts.size(), ends.size(), axes.size(),
         steps.size());
  }
  for (size_t i = 0; i < axes.size(); ++i) x = slice_axis(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Shape split_lengths(Node& n, const Size& extent) {
  const auto parts = static_cast<int64_t>(n.output_count());
  if (n.opset() < 13 && n.has("split")) return ir::to_shape(n.integers("split"));
  if (!is_absent(n.optional_input(1))) return sizes_in(n.input(1), "the lengths", kNotNegative);
  if (!n.has("num_outputs")) {
    Shape equal_parts(n.output_count(),
                      divide_evenly(n.builder(), extent, parts, "{} does not split into {} equal parts"));
    return equal_parts;
  }
  if (n.integer("num_outputs") != parts)
    fail("num_outputs is {}, but there are {}", n.integer("num_outputs"), parts);
  Shape lengths(n.output_count(), ceil_div(extent, parts));
  lengths.back() = extent - (parts - 1) * lengths.front();
  return lengths;
}

Values split(Node& n) {
  const Value x = n.input(0);
  const int axis = x.axis(n.integer("axis", 0));
  const Shape lengths = split_lengths(n, x.extent(axis));
  if (lengths.size() != n.output_count())
    fail("there are {} lengths for {} outputs", lengths.size(), n.output_count());
  return split_axis(x, axis, lengths);
}

Value concat_op(Node& n) { return concat(n.inputs(), n.integer("axis")); }

Value pad_value(Node& n) {
  if (n.opset() < 11) return n.builder().scalar(n.real("value", 0), n.input(0).dtype());
  return is_absent(n.optional_input(2)) ? Value() : scalar_of(n.input(2), "the value");
}

Value pad_op(Node& n) {
  const Value x = n.input(0);
  const auto kind = n.choice<PadKind>("mode", {{"constant", PadKind::kConstant},
                                               {"reflect", PadKind::kReflect},
                                               {"edge", PadKind::kEdge},
                                               {"wrap", PadKind::kWrap}});
  const Shape pads = n.opset() < 11 ? ir::to_shape(n.integers("pads")) : sizes_in(n.input(1), "the pads");
  const Value value = pad_value(n);
  const Integers axes = distinct_axes(x, axes_of(n, 3, 0).value_or(axis_range(0, x.rank())));
  if (pads.size() != 2 * axes.size()) fail("there are {} pads for {} axes", pads.size(), axes.size());

  Shape before(x.shape().size());
  Shape after(x.shape().size());
  for (size_t i = 0; i < axes.size(); ++i) {
    before[static_cast<size_t>(axes[i])] = pads[i];
    after[static_cast<size_t>(axes[i])] = pads[axes.size() + i];
  }
  // One end may lose more than the input has, if constants at the other make up for it.
  if (kind == PadKind::kConstant) return pad_then_crop(x, before, after, kind, value);
  return crop_then_pad(x, before, after, kind);
}

Value trilu(Node& n) {
  const Value x = n.input(0);
  require_least_rank(x, 2, "the input");
  const Value k = n.optional_input(1) ? scalar_of(n.input(1), "k") : size_scalar(n.builder(), 0);
  const Value diagonal = diagonal_numbers(n.builder(), x.extent(-2), x.extent(-1));
  return where(n.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

constexpr Operator kSlicesRows[] = {
    {"Concat", 4, concat_op}, {"Pad", 2, pad_op},   {"Slice", 1, slice_op},
    {"Split", 2, split},      {"Trilu", 14, trilu},
};

}  // namespace

extern constexpr Family kSlicesFamily{"Slicing, joining and padding", kSlicesRows};

}  // namespace ferrule::onnx
