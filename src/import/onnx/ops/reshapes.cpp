#include <algorithm>

#include "import/common/movement.h"
#include "import/onnx/ops/common.h"

namespace ferrule::onnx {
namespace {

Size is_not(const Size& condition) { return equal(condition, 0); }

/// Whether an entry is an input's value or a choice, and so may be meant as 0 or -1. Arithmetic on extents is
/// taken literally under a check, which keeps the formulas that later passes compare.
bool may_be_special(const Size& entry) {
  const ir::Atom* atom = entry.as_atom();
  return atom != nullptr && (atom->kind == ir::AtomKind::kDimension || atom->kind == ir::AtomKind::kSelect) &&
         entry.range().min < 0;
}

/// Replaces each entry that is 0 with the input's extent there.
void copy_zero_entries(Value x, Shape& shape) {
  ir::Builder& builder = x.builder();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Size& entry = shape[axis];
    if (axis >= x.shape().size()) {
      // A computed entry that is 0 just when the input is empty has one meaning.
      const Size is_empty = entry.is_constant() ? 0 : equal(product(x.shape()), 0);
      builder.require(either(is_not(equal(entry, 0)), is_empty),
                      "the shape copies an axis that the input lacks");
    } else if (entry.is_constant() || may_be_special(entry)) {
      entry = select(equal(entry, 0), x.shape()[axis], entry);
    } else if (entry != x.shape()[axis]) {
      builder.require(either(less(0, entry), equal(x.shape()[axis], 0)),
                      "a computed extent is 0, which would stand for the input's {}", {x.shape()[axis]});
    }
  }
}

/// For a shape in which only the run can tell which entry is -1.
void infer_any_entry(Value x, Shape& shape) {
  Size inferred_count = 0;
  Size known = 1;
  for (const Size& entry : shape) {
    inferred_count = inferred_count + less(entry, 0);
    known = known * select(less(entry, 0), 1, entry);
  }
  x.builder().require(less(inferred_count, 2), "the shape has -1 more than once");
  x.builder().require(either(equal(inferred_count, 0), less(0, known)), "the shape has both -1 and 0");
  const Size inferred = max(floor_div(product(x.shape()), max(known, 1)), 0);
  for (Size& entry : shape) entry = select(less(entry, 0), inferred, max(entry, 0));
}

Value reshape_op(Node& n) {
  const Value x = n.input(0);
  ir::Builder& builder = n.builder();
  Shape shape = sizes_in(n.input(1), "the shape", {-1, kInt64Max});
  const auto written_count = std::ranges::count(shape, Size(-1));
  if (written_count > 1) fail("the shape {} has -1 more than once", to_string(shape));
  bool is_open = false;
  for (const Size& entry : shape) {
    const bool is_candidate = written_count == 0 && may_be_special(entry);
    builder.require_nonnegative(entry + (is_candidate || entry == -1 ? 1 : 0), "the shape holds {}", {entry});
    is_open = is_open || is_candidate;
  }
  if (!n.flag("allowzero")) copy_zero_entries(x, shape);

  if (is_open) infer_any_entry(x, shape);
  if (const auto inferred = std::ranges::find(shape, Size(-1)); inferred != shape.end()) {
    *inferred = 1;
    *inferred = remaining_extent(builder, x.shape(), shape);
  }
  return reshape(x, shape);
}

Value flatten(Node& n) {
  const Value x = n.input(0);
  const int64_t given = n.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : x.axis(given);
  return reshape(x, {product(extents(x, 0, axis)), product(extents(x, axis, x.rank()))});
}

Value squeeze_op(Node& n) {
  const Value x = n.input(0);
  if (const std::optional<Integers> axes = axes_of(n, 1, 13)) return squeeze(x, *axes);
  Integers ones;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size is_one = equal(x.extent(axis), 1);
    if (!is_one.is_constant()) {
      unsupported(
          "with no axes given, the rank depends on whether {} is 1: fix or bound it with --shape or --dim",
          x.extent(axis));
    }
    if (is_one == 1) ones.push_back(axis);
  }
  return squeeze(x, ones);
}

Value unsqueeze_op(Node& n) {
  const std::optional<Integers> axes = axes_of(n, 1, 13);
  if (!axes) fail("the axes are missing");
  return unsqueeze(n.input(0), *axes);
}

Value transpose_op(Node& n) {
  const Value x = n.input(0);
  Integers order = n.integers("perm");
  if (order.empty()) {
    order = axis_range(0, x.rank());
    std::ranges::reverse(order);
  }
  if (std::ssize(order) != x.rank()) fail("perm has {} axes, but the input has {}", order.size(), x.rank());
  order = distinct_axes(x, order);
  return transpose(x, ir::Order(order.begin(), order.end()));
}

Value expand(Node& n) {
  const Value x = n.input(0);
  return broadcast(x,
                   broadcast_shapes(n.builder(), x.shape(), sizes_in(n.input(1), "the shape", kNotNegative)));
}

Value tile(Node& n) {
  const Value x = n.input(0);
  const Shape repeats = sizes_in(n.input(1), "the repeats", kNotNegative);
  if (std::ssize(repeats) != x.rank()) fail("there are {} repeats for {} axes", repeats.size(), x.rank());
  return tiled(x, repeats);
}

/// How DepthToSpace and SpaceToDepth lay out a square of pixels among the channels.
struct PixelBlocks {
  explicit PixelBlocks(Node& n)
      : size(n.integer("blocksize")), channel_first(n.choice<bool>("mode", {{"DCR", false}, {"CRD", true}})) {
    require_rank(n.input(0), 4, "the input");
    if (size.constant() < 1) fail("the block size is {}", size);
  }

  /// Takes the channels, split in three, to [N, C, H, block row, W, block column].
  ir::Order to_space() const {
    return channel_first ? ir::Order{0, 1, 4, 2, 5, 3} : ir::Order{0, 3, 4, 1, 5, 2};
  }

  Size size;
  bool channel_first;
};

Value depth_to_space(Node& n) {
  const Value x = n.input(0);
  const PixelBlocks blocks(n);
  const Size& b = blocks.size;
  const Size c = divide_evenly(n.builder(), x.extent(1), b * b, "{} channels do not fill blocks of {}");
  const Shape split = blocks.channel_first ? Shape{x.extent(0), c, b, b} : Shape{x.extent(0), b, b, c};
  const Value moved = transpose(reshape(x, join(split, extents(x, 2, 4))), blocks.to_space());
  return reshape(moved, {x.extent(0), c, x.extent(2) * b, x.extent(3) * b});
}

Value space_to_depth(Node& n) {
  const Value x = n.input(0);
  const PixelBlocks blocks(n);
  const Size& b = blocks.size;
  const Size h = divide_evenly(n.builder(), x.extent(2), b, "the height {} is not a multiple of {}");
  const Size w = divide_evenly(n.builder(), x.extent(3), b, "the width {} is not a multiple of {}");
  const Value split = reshape(x, {x.extent(0), x.extent(1), h, b, w, b});
  return reshape(transpose(split, ir::inverse(blocks.to_space())), {x.extent(0), x.extent(1) * b * b, h, w});
}

constexpr Operator kReshapesRows[] = {
    {"DepthToSpace", 1, depth_to_space},
    {"Expand", 8, expand},
    {"Flatten", 1, flatten},
    {"Reshape", 5, reshape_op},
    {"SpaceToDepth", 1, space_to_depth},
    {"Squeeze", 1, squeeze_op},
    {"Tile", 6, tile},
    {"Transpose", 1, transpose_op},
    {"Unsqueeze", 1, unsqueeze_op},
};

}  // namespace

extern constexpr Family kReshapesFamily{"Reshaping", kReshapesRows};

}  // namespace ferrule::onnx
