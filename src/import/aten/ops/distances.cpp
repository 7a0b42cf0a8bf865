#include <algorithm>

#include "import/aten/operators.h"
#include "import/aten/ops/reduction.h"
#include "import/aten/promotion.h"
#include "ir/ops/indexing.h"
#include "ir/ops/matmul.h"
#include "ir/ops/reduce.h"
#include "ir/ops/selection.h"

namespace ferrule::aten {
namespace {

Value points(Call& c, std::string_view name) {
  require_float(c.tensor(name));
  require_least_rank(c.tensor(name), 2, name);
  return widened(c.tensor(name));
}

/// Faster than taking differences, but less exact for points that are close.
Value distances_by_product(Value a, Value b) {
  const auto squares = [](Value x) { return reduce(ReduceKind::kSum, x * x, {-1}); };
  return sqrt(maximum(squares(a) + move_axis(squares(b), -1, -2) - 2 * matmul(a, move_axis(b, -1, -2)), 0));
}

Item cdist(Call& c) {
  enum Mode : uint8_t { kProductIfLarge, kProduct };
  constexpr int64_t kMostForDifferences = 25;
  const Value a = points(c, "x1");
  const Value b = points(c, "x2");
  c.builder().require_equal(a.extent(-1), b.extent(-1), "the points have {} and {} coordinates");
  const double p = c.real("p", 2);
  if (!(p >= 0)) fail("p cannot be {}", p);
  const int64_t mode = c.integer("compute_mode", c.has("p") ? kProductIfLarge : kProduct);
  const bool is_large = std::max(a.extent(-2).typical(), b.extent(-2).typical()) > kMostForDifferences;
  const Value y = p == 2 && (mode == kProduct || (mode == kProductIfLarge && is_large))
                      ? distances_by_product(a, b)
                      : squeeze(p_norm(unsqueeze(a, {-2}) - unsqueeze(b, {-3}), {-1}, p), {-1});
  return cast(y, c.tensor("x1").dtype());
}

Item pdist(Call& c) {
  ir::Builder& builder = c.builder();
  const Value x = points(c, "self");
  require_rank(x, 2, "self");
  const Size& count = x.extent(0);
  const Value is_pair = positions(builder, count, 0, 2) < positions(builder, count, 1, 2);
  const Value found = builder.add_one(ir::FindTrue(), {reshape(is_pair, {count * count})});
  const Value pairs = slice(found, 0, 0, floor_div(count * (count - 1), 2));
  const Value side = size_scalar(builder, count);
  const Value differences = gather(x, pairs / side, 0) - gather(x, binary(BinaryKind::kRem, pairs, side), 0);
  return cast(squeeze(p_norm(differences, {-1}, c.real("p")), {-1}), c.tensor("self").dtype());
}

DType common_float(Call& c) { return at_least_float(result_type({c.item("x1"), c.item("x2")})); }

Item pairwise_distance(Call& c) {
  const DType dtype = common_float(c);
  const Value difference = widened(cast(c.tensor("x1"), dtype)) - widened(cast(c.tensor("x2"), dtype));
  const Value y = cast(p_norm(difference + c.real("eps"), {-1}, c.real("p")), dtype);
  return c.flag("keepdim") ? y : squeeze(y, {-1});
}

Item cosine_similarity(Call& c) {
  const DType dtype = common_float(c);
  const Shape shape = broadcast_shapes(c.builder(), c.tensor("x1").shape(), c.tensor("x2").shape());
  const int64_t axis = c.integer("dim");
  const auto direction = [&](std::string_view name) {
    const Value x = broadcast(widened(cast(c.tensor(name), dtype)), shape);
    return x / maximum(sqrt(reduce(ReduceKind::kSum, x * x, {axis})), c.real("eps"));
  };
  return cast(reduce(ReduceKind::kSum, direction("x1") * direction("x2"), {axis}, /*keep_axes=*/false),
              dtype);
}

constexpr Row kRows[] = {
    {"aten::cdist(Tensor x1, Tensor x2, float p=2., int? compute_mode=None)", cdist},
    {"aten::_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode)", cdist},
    {"aten::_euclidean_dist(Tensor x1, Tensor x2)", cdist},
    {"aten::cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08)", cosine_similarity},
    {"aten::pairwise_distance(Tensor x1, Tensor x2, float p=2., float eps=9.9999999999999995e-07, bool "
     "keepdim=False)",
     pairwise_distance},
    {"aten::pdist(Tensor self, float p=2.)", pdist},
    {"aten::_pdist_forward(Tensor self, float p=2.)", pdist},
};

}  // namespace

extern constexpr Family kDistanceFamily{"Distances", kRows};

}  // namespace ferrule::aten
