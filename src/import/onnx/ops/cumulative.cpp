#include "import/common/functions.h"
#include "import/onnx/ops/common.h"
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

Value log_cum_sum_exp(Node& n) {
  return running_log_sum_exp(n.input(0), n.input(0).axis(n.integer("axis", 0)));
}

constexpr Operator kCumulativeRows[] = {
    {"CumProd", 26, cumulative<ReduceKind::kProd>},
    {"CumSum", 11, cumulative<ReduceKind::kSum>},
    {"LogCumSumExp", 29, log_cum_sum_exp},
};

}  // namespace

extern constexpr Family kCumulativeFamily{"Running totals", kCumulativeRows};

}  // namespace ferrule::onnx
