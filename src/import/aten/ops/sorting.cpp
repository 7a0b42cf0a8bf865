// Equal elements keep their order, which torch promises only for a stable sort.
#include "import/aten/ops/operands.h"
#include "import/aten/ops/reduction.h"
#include "import/common/distinct.h"
#include "ir/ops/indexing.h"
#include "ir/ops/selection.h"

namespace ferrule::aten {
namespace {

/// The values and their places.
Values ranked(Value x, int axis, const Size& count, bool smallest) {
  const Values best = top_k(as_numbers(x), axis, count, smallest);
  return {cast(best[0], x.dtype()), best[1]};
}

Item topk(Call& c) {
  c.ignore({"sorted"});
  const Reduction r(c);
  const Values best = ranked(r.x(), r.axis(), c.size("k"), !c.flag("largest"));
  return Values{r.finish_whole(best[0]), r.finish_whole(best[1])};
}

Values sorted(Call& c) {
  c.ignore({"stable"});
  const Reduction r(c);
  const int axis = c.has("dim") ? r.axis() : 0;
  const Values all = ranked(r.x(), axis, r.x().extent(axis), !c.flag("descending"));
  return {r.finish_whole(all[0]), r.finish_whole(all[1])};
}

Item sort(Call& c) { return sorted(c); }
Item argsort(Call& c) { return sorted(c)[1]; }
Item msort(Call& c) { return sorted(c)[0]; }

Item kthvalue(Call& c) {
  const Reduction r(c);
  const Size k = c.size("k");
  c.builder().require_nonnegative(k - 1, "k counts from 1, and so cannot be {}", {k});
  Values results = ranked(r.x(), r.axis(), k, /*smallest=*/true);
  for (Value& result : results) result = r.finish(slice(result, r.axis(), k - 1, 1));
  return results;
}

/// For each row along the last axis, the elements at that row of `places`.
Value at_places(Value x, Value places) {
  Values indices;
  for (int axis = 0; axis < x.rank() - 1; ++axis)
    indices.push_back(positions(x.builder(), x.extent(axis), axis, x.rank()));
  indices.push_back(places);
  return index(x, indices);
}

enum class Nans : uint8_t { kWin, kAreSkipped };

/// The lower of the middle two along the last axis, and its place.
Values middle_of(Value x, Nans nans) {
  // NaNs come last, in their order, so the count of numbers is also where the first of them is.
  const Values all = ranked(x, -1, x.extent(-1), /*smallest=*/true);
  const Value numbers = reduce(ReduceKind::kSum, cast(~is_nan(x), DType::kInt64), {-1});
  Value place = maximum(numbers - 1, 0) / 2;
  if (nans == Nans::kWin) place = where(numbers < size_scalar(x.builder(), x.extent(-1)), numbers, place);
  return {at_places(all[0], place), at_places(all[1], place)};
}

template <Nans kNans>
Item median(Call& c) {
  const Reduction r(c);
  r.require_elements();
  if (!c.has("dim")) return reshape(middle_of(reshape(r.x(), {r.count()}), kNans).front(), {});
  Values results = middle_of(move_axis(r.x(), r.axis(), -1), kNans);
  for (Value& result : results) result = r.finish(move_axis(result, -1, r.axis()));
  return results;
}

/// The values, which each element is, and their counts. On the CPU torch always sorts.
template <Grouping kGrouping, bool kGivesCounts = true>
Item unique(Call& c) {
  c.ignore({"sorted"});
  const Value x = c.tensor("self");
  const bool has_axis = c.has("dim");
  const Distinct found = find_distinct(as_numbers(has_axis ? x : reshape(x, {product(x.shape())})),
                                       c.integer("dim", 0), kGrouping,
                                       /*nans_are_equal=*/false);
  // Along an axis it gives all three, whatever was asked for.
  const bool gives_kinds = c.flag("return_inverse") || has_axis;
  const bool gives_counts = c.flag("return_counts") || has_axis;
  const Value nothing = full(c.builder(), {0}, 0, DType::kInt64);
  const Value kinds = has_axis ? found.kinds : reshape(found.kinds, x.shape());
  Values results{cast(found.values, x.dtype()), gives_kinds ? kinds : nothing};
  if (kGivesCounts) results.push_back(gives_counts ? found.counts : nothing);
  return results;
}

constexpr Row kRows[] = {
    {"aten::_unique(Tensor self, bool sorted=True, bool return_inverse=False)",
     unique<Grouping::kSorted, false>},
    {"aten::_unique2(Tensor self, bool sorted=True, bool return_inverse=False, bool return_counts=False)",
     unique<Grouping::kSorted>},
    {"aten::unique_dim(Tensor self, int dim, bool sorted=True, bool return_inverse=False, bool "
     "return_counts=False)",
     unique<Grouping::kSorted>},
    {"aten::unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, int? "
     "dim=None)",
     unique<Grouping::kNeighbours>},
    {"aten::topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True)", topk},
    {"aten::sort(Tensor self, int dim=-1, bool descending=False)", sort},
    {"aten::sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False)", sort},
    {"aten::argsort(Tensor self, int dim=-1, bool descending=False)", argsort},
    {"aten::argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False)", argsort},
    {"aten::msort(Tensor self)", msort},
    {"aten::kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False)", kthvalue},
    {"aten::median(Tensor self)", median<Nans::kWin>},
    {"aten::median.dim(Tensor self, int dim, bool keepdim=False)", median<Nans::kWin>},
    {"aten::nanmedian(Tensor self)", median<Nans::kAreSkipped>},
    {"aten::nanmedian.dim(Tensor self, int dim, bool keepdim=False)", median<Nans::kAreSkipped>},
};

}  // namespace

extern constexpr Family kSortingFamily{"Sorting", kRows};

}  // namespace ferrule::aten
