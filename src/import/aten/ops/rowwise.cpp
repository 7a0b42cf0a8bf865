#include "import/aten/ops/operands.h"
#include "import/aten/ops/reduction.h"
#include "ir/ops/norms.h"
#include "ir/ops/transforms.h"

namespace ferrule::aten {
namespace {

template <bool kLog>
Item softmax_op(Call& c) {
  const Reduction r(c);
  const DType dtype = c.flag("half_to_float") ? DType::kFloat32 : c.dtype("dtype", r.x().dtype());
  return r.finish_whole(softmax(cast(r.x(), dtype), r.axis(), kLog));
}

/// A row that is masked out altogether gives zeros.
Item safe_softmax(Call& c) {
  const Reduction r(c);
  const Value is_masked = r.finish_whole(equals(r.over(ReduceKind::kMax, r.x()), -kInfinite));
  return where(is_masked, 0, softmax_op<false>(c).to_value(c.builder()));
}

template <ReduceKind kKind>
Item running_total(Call& c) {
  const Reduction r(c);
  return r.finish_whole(accumulate(kKind, cast(r.x(), total_type(c, r.x())), r.axis()));
}

Item logcumsumexp(Call& c) {
  const Reduction r(c);
  return r.finish_whole(running_log_sum_exp(r.x(), r.axis()));
}

/// Of equals, and of NaNs, the later wins.
template <ReduceKind kKind>
Item running_extreme(Call& c) {
  const Reduction r(c);
  const Value x = r.x();
  const Value places = broadcast(positions(c.builder(), r.count(), r.axis(), x.rank()), x.shape());
  const Values best = running_joins({x, places}, r.axis(), [](const Values& earlier, const Values& later) {
    const Value wins =
        is_nan(later[0]) | (kKind == ReduceKind::kMax ? later[0] >= earlier[0] : later[0] <= earlier[0]);
    return Values{where(wins, later[0], earlier[0]), where(wins, later[1], earlier[1])};
  });
  return Values{r.finish_whole(best[0]), r.finish_whole(best[1])};
}

constexpr Row kRows[] = {
    {"aten::softmax.int(Tensor self, int dim, ScalarType? dtype=None)", softmax_op<false>},
    {"aten::_softmax(Tensor self, int dim, bool half_to_float)", softmax_op<false>},
    {"aten::special_softmax(Tensor self, int dim, ScalarType? dtype=None)", softmax_op<false>},
    {"aten::log_softmax.int(Tensor self, int dim, ScalarType? dtype=None)", softmax_op<true>},
    {"aten::_log_softmax(Tensor self, int dim, bool half_to_float)", softmax_op<true>},
    {"aten::special_log_softmax(Tensor self, int dim, *, ScalarType? dtype=None)", softmax_op<true>},
    {"aten::_safe_softmax(Tensor self, int dim, ScalarType? dtype=None)", safe_softmax},
    {"aten::cumsum(Tensor self, int dim, *, ScalarType? dtype=None)", running_total<ReduceKind::kSum>},
    {"aten::cumprod(Tensor self, int dim, *, ScalarType? dtype=None)", running_total<ReduceKind::kProd>},
    {"aten::logcumsumexp(Tensor self, int dim)", logcumsumexp},
    {"aten::cummax(Tensor self, int dim)", running_extreme<ReduceKind::kMax>},
    {"aten::cummin(Tensor self, int dim)", running_extreme<ReduceKind::kMin>},
};

}  // namespace

extern constexpr Family kRowwiseFamily{"Softmax and running totals", kRows};

}  // namespace ferrule::aten
