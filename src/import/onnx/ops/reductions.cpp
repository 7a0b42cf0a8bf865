#include <algorithm>

#include "import/common/functions.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/reduce.h"

namespace ferrule::onnx {
namespace {

/// Applies a formula that keeps the reduced axes, to the axes that the node names.
Value reduction(Node& n, Value (*formula)(Value x, const Integers& axes), int64_t axes_input_since = 18) {
  const Value x = n.input(0);
  Integers axes = axes_of(n, 1, axes_input_since).value_or(Integers{});
  if (!n.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
  for (int64_t& axis : axes) axis = x.axis(axis);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  const Value y = cast(formula(x, axes), x.dtype());
  return n.flag("keepdims", true) ? y : squeeze(y, axes);
}

template <ReduceKind kKind>
Value plain(Value x, const Integers& axes) {
  return reduce(kKind, x, axes);
}

Value sum(Value x, const Integers& axes) { return reduce(ReduceKind::kSum, x, axes); }
Value l1(Value x, const Integers& axes) { return sum(abs(x), axes); }
Value sum_square(Value x, const Integers& axes) { return sum(x * x, axes); }
Value l2(Value x, const Integers& axes) { return sqrt(sum_square(widened(x), axes)); }
Value log_sum(Value x, const Integers& axes) { return log(sum(widened(x), axes)); }
Value log_sum_exp(Value x, const Integers& axes) { return log_sum_exp_over(widened(x), axes); }

template <Value (*kFormula)(Value, const Integers&)>
Value reduce_op(Node& n) {
  return reduction(n, kFormula);
}

Value reduce_sum(Node& n) { return reduction(n, sum, 13); }

Value arg_extreme(Node& n, bool smallest) {
  const int64_t axis = n.integer("axis", 0);
  const Value y = arg_reduce(n.input(0), axis, smallest, n.flag("select_last_index"));
  return n.flag("keepdims", true) ? y : squeeze(y, {axis});
}

Value arg_max(Node& n) { return arg_extreme(n, false); }
Value arg_min(Node& n) { return arg_extreme(n, true); }

constexpr Operator kReductionsRows[] = {
    {"ArgMax", 1, arg_max},
    {"ArgMin", 1, arg_min},
    {"ReduceL1", 1, reduce_op<l1>},
    {"ReduceL2", 1, reduce_op<l2>},
    {"ReduceLogSum", 1, reduce_op<log_sum>},
    {"ReduceLogSumExp", 1, reduce_op<log_sum_exp>},
    {"ReduceMax", 1, reduce_op<plain<ReduceKind::kMax>>},
    {"ReduceMean", 1, reduce_op<plain<ReduceKind::kMean>>},
    {"ReduceMin", 1, reduce_op<plain<ReduceKind::kMin>>},
    {"ReduceProd", 1, reduce_op<plain<ReduceKind::kProd>>},
    {"ReduceSum", 1, reduce_sum},
    {"ReduceSumSquare", 1, reduce_op<sum_square>},
};

}  // namespace

extern constexpr Family kReductionsFamily{"Reductions", kReductionsRows};

}  // namespace ferrule::onnx
