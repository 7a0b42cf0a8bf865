#include <numbers>

#include "import/onnx/ops/run_time.h"
#include "ir/ops/control.h"
#include "ir/ops/indexing.h"
#include "ir/ops/transforms.h"

namespace ferrule::onnx {
namespace {

template <ReduceKind kKind>
Value cumulative(Node& n) {
  const Value x = n.input(0);
  const bool exclusive = n.flag("exclusive");
  const bool reverse = n.flag("reverse");
  return along_given_axis(x, n.input(1),
                          [&](int axis) { return accumulate(kKind, x, axis, exclusive, reverse); });
}

Value log_add_exp(Value a, Value b) {
  // Equal infinities have no difference.
  return maximum(a, b) + where(equals(a, b), std::numbers::ln2, unary(-abs(a - b), UnaryKind::kSoftplus));
}

/// No one shift keeps the exponentials of every prefix in range. So prefixes are joined in pairs instead, and
/// each pass doubles how far back they reach.
Value log_cum_sum_exp(Node& n) {
  const Value x = n.input(0);
  require_float(x);
  const int axis = x.axis(n.integer("axis", 0));
  const Value extent = size_scalar(n.builder(), x.extent(axis));
  const Value places = iota(n.builder(), x.extent(axis));
  const auto double_reach = [&](const Values& carried) {
    const Value reach = carried[1];
    const Value totals = carried[2];
    const Value earlier = gather(totals, maximum(places - reach, 0), axis);
    const Value is_whole = with_trailing_axes(places < reach, x.rank() - axis);
    return Values{2 * reach < extent, 2 * reach, where(is_whole, totals, log_add_exp(totals, earlier))};
  };
  const Values start{extent > 1, size_scalar(n.builder(), 1), cast(x, DType::kFloat64)};
  return cast(ir::loop(start, double_reach)[2], x.dtype());
}

constexpr Operator kCumulativeRows[] = {
    {"CumProd", 26, cumulative<ReduceKind::kProd>},
    {"CumSum", 11, cumulative<ReduceKind::kSum>},
    {"LogCumSumExp", 29, log_cum_sum_exp},
};

}  // namespace

extern constexpr Family kCumulativeFamily{"Running totals", kCumulativeRows};

}  // namespace ferrule::onnx
