#include "import/common/functions.h"

#include <numbers>

#include "ir/ops/control.h"
#include "ir/ops/indexing.h"
#include "ir/ops/reduce.h"
#include "ir/ops/transforms.h"

namespace ferrule::importing {

double largest_finite(DType dtype) {
  if (dtype == DType::kFloat16) return 0x1.FFCp15;
  if (dtype == DType::kBFloat16) return 0x1.FEp127;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

// The quotient undoes the rounding of 1 + x, which near 0 loses most of x.
Value log_one_plus(Value x) {
  const Value sum = 1 + x;
  return where(equals(sum, 1) | equals(sum, kInfinite), x, log(sum) * (x / (sum - 1)));
}

// Near 0, exp(x) - 1 cancels, but the same in terms of tanh does not.
Value exp_minus_one(Value x) {
  const Value t = unary(x / 2, UnaryKind::kTanh);
  return where(abs(x) < 0.5, 2 * t / (1 - t), exp(x) - 1);
}

Value mish_of(Value x) { return x * unary(unary(x, UnaryKind::kSoftplus), UnaryKind::kTanh); }

Value log_add_exp(Value a, Value b) {
  // Equal infinities have no difference.
  return maximum(a, b) + where(equals(a, b), std::numbers::ln2, unary(-abs(a - b), UnaryKind::kSoftplus));
}

Value log_sum_exp_over(Value x, const Integers& axes) {
  const Value largest = reduce(ReduceKind::kMax, x, axes);
  const Value shift = where(abs(largest) < kInfinite, largest, 0);
  return log(reduce(ReduceKind::kSum, exp(x - shift), axes)) + shift;
}

// Prefixes are joined in pairs, and each pass doubles how far back they reach.
Values running_joins(const Values& xs, int axis,
                     const std::function<Values(const Values&, const Values&)>& combine) {
  const Value x = xs.front();
  const Value extent = size_scalar(x.builder(), x.extent(axis));
  const Value places = iota(x.builder(), x.extent(axis));
  const auto double_reach = [&](const Values& carried) {
    const Value reach = carried[1];
    const Values totals(carried.begin() + 2, carried.end());
    Values earlier;
    for (const Value total : totals) earlier.push_back(gather(total, maximum(places - reach, 0), axis));
    const Values joined = combine(earlier, totals);
    const Value is_whole = with_trailing_axes(places < reach, x.rank() - axis);
    Values next{2 * reach < extent, 2 * reach};
    for (size_t i = 0; i < totals.size(); ++i) next.push_back(where(is_whole, totals[i], joined[i]));
    return next;
  };
  Values start{extent > 1, size_scalar(x.builder(), 1)};
  start.insert(start.end(), xs.begin(), xs.end());
  const Values last = ir::loop(start, double_reach);
  return {last.begin() + 2, last.end()};
}

// No one shift keeps the exponentials of every prefix in range, so this is no running sum.
Value running_log_sum_exp(Value x, int axis) {
  require_float(x);
  const auto combine = [](const Values& a, const Values& b) { return Values{log_add_exp(b[0], a[0])}; };
  return cast(running_joins({cast(x, DType::kFloat64)}, axis, combine).front(), x.dtype());
}

namespace {

/// For each of a row's targets, the first place where that row of `rows` exceeds it; by bisection.
Value first_above(Value rows, Value targets) {
  ir::Builder& builder = rows.builder();
  const Value row = positions(builder, rows.extent(0), 0, 2);
  const auto halve = [&](const Values& carried) {
    const Value half = carried[1] / 2;
    const Value left = carried[1] - half;
    const Value middle = carried[2] + half;
    return Values{left > 1, left, where(index(rows, {row, middle - 1}) <= targets, middle, carried[2])};
  };
  const Value length = size_scalar(builder, rows.extent(1));
  return ir::loop({length > 1, length, full(builder, targets.shape(), 0, DType::kInt64)}, halve)[2];
}

}  // namespace

Value classes_drawn(Value weights, Value shares) {
  weights.builder().require_nonnegative(weights.extent(1) - 1, "there is no class to draw");
  const Value totals = accumulate(ReduceKind::kSum, cast(weights, DType::kFloat64), 1);
  const Value targets = cast(shares, DType::kFloat64) * slice(totals, 1, weights.extent(1) - 1, 1);
  return first_above(totals, targets);
}

Value rescaled_draws(Value draws, double scale, double shift, DType dtype) {
  if (!is_float(dtype)) fail("the draws must be floats, not {}", name_of(dtype));
  if (dtype == DType::kFloat64) draws = cast(draws, dtype);
  if (scale != 1) draws = draws * scale;
  return cast(shift != 0 ? draws + shift : draws, dtype);
}

Value draws_between(Value draws, double low, double high, DType dtype) {
  const Value y = rescaled_draws(draws, high - low, low, dtype);
  // Rounding may reach the upper end, which the interval leaves out.
  const bool is_exact = low == 0 && high == 1 && !is_half(dtype);
  return is_exact ? y : where(equals(y, high), low, y);
}

}  // namespace ferrule::importing
