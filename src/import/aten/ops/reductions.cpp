#include <cmath>

#include "import/aten/ops/operands.h"
#include "import/aten/ops/reduction.h"

namespace ferrule::aten {
namespace {

/// A sum or a product, which for bool is any or all.
Value total(const Reduction& r, ReduceKind kind, Value x) {
  if (x.dtype() != DType::kBool) return r.over(kind, x);
  return r.over(kind == ReduceKind::kSum ? ReduceKind::kMax : ReduceKind::kMin, x);
}

template <ReduceKind kKind>
Item totalled(Call& c) {
  const Reduction r(c);
  return r.finish(total(r, kKind, cast(r.x(), total_type(c, r.x()))));
}

Value as_real_input(Call& c, const Reduction& r) {
  const Value x = cast(r.x(), c.dtype("dtype", r.x().dtype()));
  require_float(x);
  return x;
}

Item mean(Call& c) {
  const Reduction r(c);
  return r.finish(r.over(ReduceKind::kMean, as_real_input(c, r)));
}

Item nansum(Call& c) {
  const Reduction r(c);
  return r.finish(total(r, ReduceKind::kSum, cast(where(is_nan(r.x()), 0, r.x()), total_type(c, r.x()))));
}

Item nanmean(Call& c) {
  const Reduction r(c);
  const Value narrow = as_real_input(c, r);
  const Value x = widened(narrow);
  const Value count = r.over(ReduceKind::kSum, cast(~is_nan(x), x.dtype()));
  return r.finish(cast(r.over(ReduceKind::kSum, where(is_nan(x), 0, x)) / count, narrow.dtype()));
}

Item count_nonzero(Call& c) {
  const Reduction r(c);
  return r.finish(r.over(ReduceKind::kSum, cast(cast(r.x(), DType::kBool), DType::kInt64)));
}

template <ReduceKind kKind>
Item any_or_all(Call& c) {
  const Reduction r(c);
  const DType dtype = r.x().dtype() == DType::kUInt8 ? DType::kUInt8 : DType::kBool;
  const Value truths = cast(r.x(), DType::kBool);
  // Unlike the others, these take an empty list at its word.
  if (c.has("dim") && c.integers("dim").empty()) return r.finish_whole(cast(truths, dtype));
  return r.finish(cast(r.over(kKind, truths), dtype));
}

template <ReduceKind kKind>
Item extreme(Call& c) {
  const Reduction r(c);
  r.require_elements();
  return r.finish(r.over(kKind, r.x()));
}

Item aminmax(Call& c) { return Items{extreme<ReduceKind::kMin>(c), extreme<ReduceKind::kMax>(c)}; }

template <ReduceKind kKind>
Item arg_extreme(Call& c) {
  const Reduction r(c);
  const Value x = as_numbers(r.x());
  const bool smallest = kKind == ReduceKind::kMin;
  if (c.has("dim")) return r.finish(arg_reduce(x, r.axis(), smallest, /*last_of_ties=*/false));
  const Value place = arg_reduce(reshape(x, {r.count()}), 0, smallest, /*last_of_ties=*/false);
  return r.finish(with_trailing_axes(place, x.rank()));
}

template <ReduceKind kKind>
Item extreme_and_place(Call& c) {
  return Items{extreme<kKind>(c), arg_extreme<kKind>(c)};
}

enum class Spread : uint8_t { kVariance, kDeviation };

template <Spread kSpread>
Item spread(Call& c) {
  const Reduction r(c);
  const Value x = widened(as_real_input(c, r));
  const double correction = c.has("unbiased") ? c.real("unbiased") : c.real("correction", 1);
  const Value centred = x - r.over(ReduceKind::kMean, x);
  const Value squares = centred * centred;
  const Value freedom = maximum(size_scalar(c.builder(), r.count(), x.dtype()) - correction, 0);
  // As a mean, it can be recognised as part of a norm.
  const Value variance =
      correction == 0 ? r.over(ReduceKind::kMean, squares) : r.over(ReduceKind::kSum, squares) / freedom;
  return r.finish(cast(kSpread == Spread::kDeviation ? sqrt(variance) : variance, r.x().dtype()));
}

template <Spread kSpread>
Item spread_and_mean(Call& c) {
  return Items{spread<kSpread>(c), mean(c)};
}

Value norm_of(Call& c, const Reduction& r, double order) {
  const Value narrow = as_real_input(c, r);
  if (order < 0 || std::isinf(order)) r.require_elements();
  return r.finish(cast(p_norm(widened(narrow), r.axes(), order), narrow.dtype()));
}

Item vector_norm(Call& c) { return norm_of(c, Reduction(c), c.has("ord") ? c.real("ord") : c.real("p", 2)); }

Item dist(Call& c) {
  const DType dtype = result_type(first_two(c));
  return norm_of(c, Reduction(c, cast(c.tensor("self"), dtype) - cast(c.tensor("other"), dtype)),
                 c.real("p"));
}

Item matrix_norm(Call& c) {
  const Reduction r(c);
  if (r.axes().size() != 2) fail("a matrix has 2 axes, not {}", r.axes().size());
  const bool is_named = c.item("ord").as<std::string>() != nullptr;
  if (is_named && c.text("ord") == "fro") return norm_of(c, r, 2);
  const double order = is_named ? 2 : c.real("ord");
  if (std::abs(order) != 1 && !std::isinf(order))
    unsupported("of the norms of a matrix, only \"fro\" and the orders 1, -1, inf and -inf are supported");
  const Value sums =
      reduce(ReduceKind::kSum, abs(as_real_input(c, r)), {r.axes()[std::isinf(order) ? 1 : 0]});
  r.require_elements();
  return r.finish(r.over(order > 0 ? ReduceKind::kMax : ReduceKind::kMin, sums));
}

Item linalg_norm(Call& c) {
  return c.has("ord") && Reduction(c).axes().size() > 1 ? matrix_norm(c) : vector_norm(c);
}

Item logsumexp(Call& c) {
  const Reduction r(c, as_floats(c));
  return r.finish(cast(log_sum_exp_over(widened(r.x()), r.axes()), r.x().dtype()));
}

constexpr Row kRows[] = {
    {"aten::sum(Tensor self, *, ScalarType? dtype=None)", totalled<ReduceKind::kSum>},
    {"aten::sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None)",
     totalled<ReduceKind::kSum>},
    {"aten::prod(Tensor self, *, ScalarType? dtype=None)", totalled<ReduceKind::kProd>},
    {"aten::prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None)",
     totalled<ReduceKind::kProd>},
    {"aten::mean(Tensor self, *, ScalarType? dtype=None)", mean},
    {"aten::mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None)", mean},
    {"aten::nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None)", nansum},
    {"aten::nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None)", nanmean},
    {"aten::count_nonzero(Tensor self, int? dim=None)", count_nonzero},
    {"aten::count_nonzero.dim_IntList(Tensor self, int[] dim)", count_nonzero},
    {"aten::any(Tensor self)", any_or_all<ReduceKind::kMax>},
    {"aten::any.dim(Tensor self, int dim, bool keepdim=False)", any_or_all<ReduceKind::kMax>},
    {"aten::any.dims(Tensor self, int[]? dim=None, bool keepdim=False)", any_or_all<ReduceKind::kMax>},
    {"aten::all(Tensor self)", any_or_all<ReduceKind::kMin>},
    {"aten::all.dim(Tensor self, int dim, bool keepdim=False)", any_or_all<ReduceKind::kMin>},
    {"aten::all.dims(Tensor self, int[]? dim=None, bool keepdim=False)", any_or_all<ReduceKind::kMin>},
    {"aten::max(Tensor self)", extreme<ReduceKind::kMax>},
    {"aten::amax(Tensor self, int[1] dim=[], bool keepdim=False)", extreme<ReduceKind::kMax>},
    {"aten::min(Tensor self)", extreme<ReduceKind::kMin>},
    {"aten::amin(Tensor self, int[1] dim=[], bool keepdim=False)", extreme<ReduceKind::kMin>},
    {"aten::aminmax(Tensor self, *, int? dim=None, bool keepdim=False)", aminmax},
    {"aten::argmax(Tensor self, int? dim=None, bool keepdim=False)", arg_extreme<ReduceKind::kMax>},
    {"aten::argmin(Tensor self, int? dim=None, bool keepdim=False)", arg_extreme<ReduceKind::kMin>},
    {"aten::max.dim(Tensor self, int dim, bool keepdim=False)", extreme_and_place<ReduceKind::kMax>},
    {"aten::min.dim(Tensor self, int dim, bool keepdim=False)", extreme_and_place<ReduceKind::kMin>},
    {"aten::var(Tensor self, bool unbiased=True)", spread<Spread::kVariance>},
    {"aten::var.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False)",
     spread<Spread::kVariance>},
    {"aten::var.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)",
     spread<Spread::kVariance>},
    {"aten::std(Tensor self, bool unbiased=True)", spread<Spread::kDeviation>},
    {"aten::std.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False)",
     spread<Spread::kDeviation>},
    {"aten::std.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)",
     spread<Spread::kDeviation>},
    {"aten::var_mean(Tensor self, bool unbiased=True)", spread_and_mean<Spread::kVariance>},
    {"aten::var_mean.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False)",
     spread_and_mean<Spread::kVariance>},
    {"aten::var_mean.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool "
     "keepdim=False)",
     spread_and_mean<Spread::kVariance>},
    {"aten::std_mean(Tensor self, bool unbiased=True)", spread_and_mean<Spread::kDeviation>},
    {"aten::std_mean.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False)",
     spread_and_mean<Spread::kDeviation>},
    {"aten::std_mean.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool "
     "keepdim=False)",
     spread_and_mean<Spread::kDeviation>},
    {"aten::linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, "
     "ScalarType? dtype=None)",
     vector_norm},
    {"aten::norm.Scalar(Tensor self, Scalar p=2)", vector_norm},
    {"aten::norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False)", vector_norm},
    {"aten::norm.ScalarOpt_dtype(Tensor self, Scalar? p, *, ScalarType dtype)", vector_norm},
    {"aten::norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, ScalarType dtype)",
     vector_norm},
    {"aten::frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False)", vector_norm},
    {"aten::linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2, -1], bool keepdim=False, *, "
     "ScalarType? dtype=None)",
     matrix_norm},
    {"aten::linalg_matrix_norm.str_ord(Tensor self, str ord=\"fro\", int[] dim=[-2, -1], bool keepdim=False, "
     "*, ScalarType? dtype=None)",
     matrix_norm},
    {"aten::linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, bool keepdim=False, *, ScalarType? "
     "dtype=None)",
     matrix_norm},
    {"aten::linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, bool keepdim=False, *, ScalarType? "
     "dtype=None)",
     linalg_norm},
    {"aten::dist(Tensor self, Tensor other, Scalar p=2)", dist},
    {"aten::logsumexp(Tensor self, int[1] dim, bool keepdim=False)", logsumexp},
    {"aten::special_logsumexp(Tensor self, int[1] dim, bool keepdim=False)", logsumexp},
};

}  // namespace

extern constexpr Family kReductionFamily{"Reductions", kRows};

}  // namespace ferrule::aten
