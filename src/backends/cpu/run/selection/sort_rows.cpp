#include <algorithm>
#include <new>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/selection/ranking.h"

namespace ferrule::cpu {
namespace {

struct Plan {
  uint64_t (*key_at)(const void* data, int64_t offset);
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

template <class T>
uint64_t key_at(const void* data, int64_t offset) {
  return sort_key(static_cast<const T*>(data)[offset]);
}

bool execute(const void* prepared, const StepCall& call) {
  const Plan& plan = *static_cast<const Plan*>(prepared);
  const auto key = [&](int64_t row, int64_t column) {
    return plan.key_at(call.data[0], row * plan.row_stride + column * plan.column_stride);
  };
  // The first column settles most comparisons, so its keys move with the rows' numbers.
  auto* ranked = reinterpret_cast<Ranked*>(call.scratch);
  for (int64_t row = 0; row < plan.rows; ++row) ranked[row] = {plan.columns > 0 ? key(row, 0) : 0, row};
  std::sort(ranked, ranked + plan.rows, [&](Ranked a, Ranked b) {
    for (int64_t column = 1; a.key == b.key && column < plan.columns; ++column) {
      a.key = key(a.place, column);
      b.key = key(b.place, column);
    }
    return a < b;
  });
  auto* order = call.operand<int64_t>(1);
  for (int64_t row = 0; row < plan.rows; ++row) order[row] = ranked[row].place;
  return true;
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& order = step.outputs[0];
  if (x.rank != 2 || order.dtype != DType::kInt64 || !order.has_shape({x.shape[0]}) || !order.is_unit(0))
    return malformed(status, "SortRows takes a matrix, and gives an int64 for each row");
  Plan& plan = *new (memory) Plan{nullptr, x.shape[0], x.shape[1], x.strides[0], x.strides[1]};
  visit_dtype(x.dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, Bool>) plan.key_at = key_at<T>;
  });
  return plan.key_at != nullptr ? execute : malformed(status, "SortRows takes numbers or bool");
}

int64_t scratch(const StepSetup& step) { return saturating_mul(step.outputs[0].count(), sizeof(Ranked)); }

}  // namespace

extern constexpr Kernel kSortRowsKernel{sizeof(Plan), 1, 1, prepare, scratch};

}  // namespace ferrule::cpu
