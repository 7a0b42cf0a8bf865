#include "ir/ops/selection.h"

#include "import/common/distinct.h"
#include "import/common/movement.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/indexing.h"

namespace ferrule::onnx {
namespace {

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
  const Value x = n.has("axis") ? n.input(0) : in_a_row(n.input(0));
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

Values unique_op(Node& n) {
  const Value x = n.has("axis") ? n.input(0) : in_a_row(n.input(0));
  const Distinct found = find_distinct(x, n.integer("axis", 0),
                                       n.flag("sorted", true) ? Grouping::kSorted : Grouping::kByAppearance,
                                       /*nans_are_equal=*/true);
  return {found.values, found.firsts, found.kinds, found.counts};
}

constexpr Operator kSelectionRows[] = {
    {"Compress", 9, compress}, {"NonMaxSuppression", 10, non_max_suppression},
    {"NonZero", 9, non_zero},  {"TopK", 1, top_k_op},
    {"Unique", 11, unique_op},
};

}  // namespace

extern constexpr Family kSelectionFamily{"Selection by value", kSelectionRows};

}  // namespace ferrule::onnx
