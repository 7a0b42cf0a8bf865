#include "export/coreml/table.h"
#include "ir/ops/transforms.h"

namespace ferrule::coreml {
namespace {

Values reduce_row(const Site& s) {
  constexpr std::string_view kOperators[] = {"reduce_sum", "reduce_mean", "reduce_prod", "reduce_max",
                                             "reduce_min"};
  const auto& op = s.op<ir::Reduce>();
  const Value x = s.input(0);
  if (x.dtype() == DType::kBool) return s.computed_as(DType::kInt32);
  if (op.kind == ReduceKind::kMean && !is_float(x.dtype())) return {};
  return becomes(s, kOperators[static_cast<size_t>(op.kind)],
                 {{"x", x}, {"axes", op.reduced}, {"keep_dims", true}});
}

Values arg_reduce_row(const Site& s) {
  const auto& op = s.op<ir::ArgReduce>();
  if (op.last_of_ties) return {};
  return becomes(s, op.smallest ? "reduce_argmin" : "reduce_argmax",
                 {{"x", s.input(0)}, {"axis", op.axis}, {"keep_dims", true}});
}

Values accumulate_row(const Site& s) {
  const auto& op = s.op<ir::Accumulate>();
  if (op.kind != ReduceKind::kSum) return {};
  return becomes(
      s, "cumsum",
      {{"x", s.input(0)}, {"axis", op.axis}, {"exclusive", op.exclusive}, {"reverse", op.reverse}});
}

constexpr Row kReductionTable[] = {
    {"reduce", reduce_row}, {"arg_reduce", arg_reduce_row}, {"accumulate", accumulate_row}};

}  // namespace

constexpr std::span<const Row> kReductionRows = kReductionTable;

}  // namespace ferrule::coreml
