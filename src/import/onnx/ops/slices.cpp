#include <algorithm>
#include <cstdlib>

#include "base/limits.h"
#include "import/onnx/ops/common.h"

namespace ferrule::onnx {
namespace {

/// Past either end of any axis, and small enough to compute with.
constexpr int64_t kBeyond = kMaxElements + 1;
/// Exporters write "to the end" as any large number.
constexpr int64_t kMeantAsEnd = 1'000'000'000;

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

/// Whether a position lies past an end of the axis, by its own account or under a check.
bool is_past_end(ir::Builder& builder, const Size& position, const Size& extent) {
  if (!position.is_constant() || extent.is_constant()) return false;
  const int64_t distance = std::abs(position.constant());
  if (distance < kMeantAsEnd) return false;
  if (distance < kBeyond) {
    builder.require(less(extent, distance), "a slice to {} was taken to span its axis, which has {} elements",
                    {position, extent});
  }
  return true;
}

/// A position counted from the axis's start. If it was not negative it is at most `high`, and else at least
/// `low`.
Size locate(ir::Builder& builder, const Size& position, const Size& extent, const Size& low,
            const Size& high) {
  if (is_past_end(builder, position, extent)) return position.constant() > 0 ? high : low;
  if (builder.is_nonnegative(position)) return builder.min(position, high);
  if (builder.is_nonnegative(-1 - position)) return builder.max(position + extent, low);
  return select(less(position, 0), max(position + extent, low), min(position, high));
}

/// Where a slice starts, and how far it goes.
struct Reach {
  Size start;
  Size length;
};

// A start past the end, or an end before the start, leaves nothing whether or not it is clamped. Leaving
// those clamps out gives x[1:] the length max(n - 1, 0), and x[-3:] the length min(n, 3).
Reach reach_forward(ir::Builder& builder, const Size& start, const Size& end, const Size& extent) {
  const auto is_near = [&](const Size& position) { return !is_past_end(builder, position, extent); };
  const auto from_end = [&](const Size& position) { return builder.is_nonnegative(-1 - position); };
  const Size stop = is_near(end) && from_end(end) ? extent + end : locate(builder, end, extent, 0, extent);
  const Size first = is_near(start) && from_end(start) ? extent - builder.min(-start, extent)
                                                       : locate(builder, start, extent, 0, extent);
  const bool unclamped = is_near(start) && builder.is_nonnegative(start);
  return {first, builder.max(stop - (unclamped ? start : first), 0)};
}

Reach reach_backward(ir::Builder& builder, const Size& start, const Size& end, const Size& extent) {
  const Size last = extent - 1;
  const Size first = start == -1 ? last : builder.min(locate(builder, start, extent, 0, last), last);
  return {builder.max(first, 0), builder.max(first - locate(builder, end, extent, -1, last), 0)};
}

Value slice_axis(Value x, int64_t axis, const Size& start, const Size& end, const Size& step) {
  ir::Builder& builder = x.builder();
  const Size& extent = x.extent(axis);
  builder.require(equal(equal(step, 0), 0), "a step is 0");
  const Size rises = less(0, step);
  const Reach up = rises != 0 ? reach_forward(builder, start, end, extent) : Reach{};
  const Reach down = rises != 1 ? reach_backward(builder, start, end, extent) : Reach{};
  const Size count = ceil_div(select(rises, up.length, down.length), max(max(step, -step), 1));
  // The cap changes nothing, but tells the planner that the slice is bounded wherever its input is.
  const bool needs_cap = count.range().max > extent.range().max;
  return slice(x, axis, select(rises, up.start, down.start), needs_cap ? min(count, extent) : count, step);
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
  Size total = 0;
  for (const Size& length : lengths) {
    n.builder().require_nonnegative(length, "a part would have the length {}", {length});
    total = total + length;
  }
  n.builder().require_equal(total, x.extent(axis), "the lengths add up to {}, but the axis has {} elements");
  Values parts;
  Size start = 0;
  for (const Size& length : lengths) {
    parts.push_back(slice(x, axis, start, length));
    start = start + length;
  }
  return parts;
}

Value concat_op(Node& n) { return concat(n.inputs(), n.integer("axis")); }

/// Takes elements away, where the padding is negative.
Value crop(Value x, const Shape& before, const Shape& after) {
  ir::Builder& builder = x.builder();
  for (size_t axis = 0; axis < before.size(); ++axis) {
    const Size start = builder.max(-before[axis], 0);
    const Size removed = start + builder.max(-after[axis], 0);
    if (removed == 0) continue;
    const Size extent = x.shape()[axis];
    builder.require_nonnegative(extent - removed, "negative padding removes {} of {} elements",
                                {removed, extent});
    // As one term, since a product of several long sums grows too long.
    x = slice(x, static_cast<int64_t>(axis), start,
              removed.is_constant() ? extent - removed : max(extent - removed, 0));
  }
  return x;
}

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
  const auto added = [&](Shape amounts) {
    for (Size& amount : amounts) amount = n.builder().max(amount, 0);
    return amounts;
  };
  // One end may lose more than the input has, if constants at the other make up for it.
  if (kind == PadKind::kConstant)
    return crop(pad(x, added(before), added(after), kind, value), before, after);
  return pad(crop(x, before, after), added(before), added(after), kind);
}

Value trilu(Node& n) {
  const Value x = n.input(0);
  require_least_rank(x, 2, "the input");
  const Value k = n.optional_input(1) ? scalar_of(n.input(1), "k") : size_scalar(n.builder(), 0);
  const Value diagonal =
      positions(n.builder(), x.extent(-1), 1, 2) - positions(n.builder(), x.extent(-2), 0, 2);
  return where(n.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

constexpr Operator kSlicesRows[] = {
    {"Concat", 4, concat_op}, {"Pad", 2, pad_op},   {"Slice", 1, slice_op},
    {"Split", 2, split},      {"Trilu", 14, trilu},
};

}  // namespace

extern constexpr Family kSlicesFamily{"Slicing, joining and padding", kSlicesRows};

}  // namespace ferrule::onnx
