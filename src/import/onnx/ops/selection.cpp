#include "ir/ops/selection.h"

#include "import/common/movement.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/indexing.h"
#include "ir/ops/reduce.h"
#include "ir/ops/transforms.h"

namespace ferrule::onnx {
namespace {

Value as_vector(Value x) { return reshape(x, {product(x.shape())}); }

Values top_k_op(Node& n) {
  const Value x = n.input(0);
  const int64_t axis = n.integer("axis", -1);
  // Sorted results also serve where any order would.
  n.ignore({"sorted"});
  const Size count = n.opset() < 10
                         ? n.integer("k")
                         : sizes_in(scalar_of(n.input(1), "k"), "k", {0, x.extent(axis).range().max}).front();
  return top_k(x, axis, count, !n.flag("largest", true));
}

Value non_zero(Node& n) {
  const Value x = n.input(0);
  const Value places = unsqueeze(find_true(x), {0});
  return x.rank() == 0 ? slice(places, 0, 0, 0) : concat(coordinates_of(places, x.shape()), 0);
}

Value compress(Node& n) {
  const Value x = n.has("axis") ? n.input(0) : as_vector(n.input(0));
  const int64_t axis = n.integer("axis", 0);
  const Value condition = n.input(1);
  require_rank(condition, 1, "the condition");
  return gather(x, find_true(slice(condition, 0, 0, min(condition.extent(0), x.extent(axis)))), axis);
}

Value non_max_suppression(Node& n) {
  const auto limit = [&](size_t input, std::string_view what, Value fallback) {
    return is_absent(n.optional_input(input)) ? fallback : scalar_of(n.input(input), what);
  };
  return ir::suppress(
      {n.input(0), n.input(1), limit(2, "max_output_boxes_per_class", size_scalar(n.builder(), 0)),
       limit(3, "iou_threshold", n.builder().scalar(0, DType::kFloat32)), limit(4, "score_threshold", {})},
      n.flag("center_point_box"));
}

/// Whether each of a sorted matrix's rows is the first of its kind. As in NumPy, all NaNs are one value.
Value begins_run(Value sorted) {
  const Value places = iota(sorted.builder(), sorted.extent(0));
  const Value previous = gather(sorted, maximum(places - 1, 0), 0);
  Value differs = ~equals(sorted, previous);
  if (is_float(sorted.dtype())) differs = differs & (equals(sorted, sorted) | equals(previous, previous));
  return reduce(ReduceKind::kMax, differs, {1}, false) | equals(places, 0);
}

Value inverse_permutation(Value order) {
  return scatter(order, iota(order.builder(), order.extent(0)), {order});
}

Values unique_op(Node& n) {
  const Value x = n.has("axis") ? n.input(0) : as_vector(n.input(0));
  const int64_t axis = n.integer("axis", 0);
  const Value slices = move_axis(x, axis, 0);
  const Value rows = reshape(slices, {x.extent(axis), product(extents(slices, 1, x.rank()))});
  const Value order = sort_rows(rows);
  const Value is_new = begins_run(gather(rows, order, 0));

  Value firsts = gather(order, find_true(is_new), 0);
  Value kinds =
      gather(accumulate(ReduceKind::kSum, cast(is_new, DType::kInt64), 0) - 1, inverse_permutation(order), 0);
  if (!n.flag("sorted", true)) {
    const Value by_appearance = sort_rows(unsqueeze(firsts, {1}));
    firsts = gather(firsts, by_appearance, 0);
    kinds = gather(inverse_permutation(by_appearance), kinds, 0);
  }
  const Value counts =
      scatter(full(n.builder(), firsts.shape(), 0, DType::kInt64),
              full(n.builder(), kinds.shape(), 1, DType::kInt64), {kinds}, ScatterKind::kAdd);
  return {gather(x, firsts, axis), firsts, kinds, counts};
}

constexpr Operator kSelectionRows[] = {
    {"Compress", 9, compress}, {"NonMaxSuppression", 10, non_max_suppression},
    {"NonZero", 9, non_zero},  {"TopK", 1, top_k_op},
    {"Unique", 11, unique_op},
};

}  // namespace

extern constexpr Family kSelectionFamily{"Selection by value", kSelectionRows};

}  // namespace ferrule::onnx
