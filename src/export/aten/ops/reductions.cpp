#include "export/aten/table.h"

namespace ferrule::edge {
namespace {

Values extreme(const Site& s, const ir::Reduce& op) {
  const bool is_max = op.kind == ReduceKind::kMax;
  Value x = s.input(0);
  if (x.dtype() == DType::kBool) {
    const Value any = s.call(s.type(), "aten::any.dims", {is_max ? x : ~x, op.reduced, true});
    return {is_max ? any : ~any};
  }
  // torch refuses an empty axis.
  Shape after(x.shape().size());
  for (const int axis : op.reduced) after[static_cast<size_t>(axis)] = x.extent(axis).range().min < 1 ? 1 : 0;
  x = pad(x, Shape(after.size()), after, PadKind::kConstant, identity_of(s.builder(), op.kind, x.dtype()));
  return s.becomes(is_max ? "aten::amax" : "aten::amin", {x, op.reduced, true});
}

Value integer_mean(Value x, const std::vector<int>& axes) {
  const DType wide = is_wide_unsigned(x.dtype()) ? DType::kUInt64 : DType::kInt64;
  Size count = 1;
  for (const int axis : axes) count = count * x.extent(axis);
  const Value total = reduce(ReduceKind::kSum, cast(x, wide), {axes.begin(), axes.end()});
  return cast(total / size_scalar(x.builder(), max(count, 1), wide), x.dtype());
}

Values reduce_row(const Site& s) {
  const auto& op = s.op<ir::Reduce>();
  Value x = s.input(0);
  // Without it, torch gives int64 for every integer.
  const GivenKeywords same_type = is_float(x.dtype()) ? GivenKeywords() : GivenKeywords{{"dtype", x.dtype()}};
  switch (op.kind) {
    case ReduceKind::kSum:
      return s.becomes("aten::sum.dim_IntList", {x, op.reduced, true}, same_type);
    case ReduceKind::kMean:
      if (!is_float(x.dtype())) return {integer_mean(x, op.reduced)};
      return s.becomes("aten::mean.dim", {x, op.reduced, true});
    case ReduceKind::kProd:
      for (const int axis : op.reduced) {
        ir::Type type = x.type();
        type.shape[static_cast<size_t>(axis)] = 1;
        x = s.call(type, "aten::prod.dim_int", {x, axis, true}, same_type);
      }
      return {x};
    default:
      return extreme(s, op);
  }
}

Values arg_reduce_row(const Site& s) {
  const auto& op = s.op<ir::ArgReduce>();
  const Value x = s.input(0);
  if (!op.last_of_ties) return s.becomes(op.smallest ? "aten::argmin" : "aten::argmax", {x, op.axis, true});
  const Value from_end = arg_reduce(flipped(s, x, op.axis), op.axis, op.smallest, false);
  return {size_scalar(s.builder(), x.extent(op.axis) - 1) - from_end};
}

constexpr Row kReductionTable[] = {{"reduce", reduce_row}, {"arg_reduce", arg_reduce_row}};

}  // namespace

constexpr std::span<const Row> kReductionRows = kReductionTable;

}  // namespace ferrule::edge
