// Gaussian elimination with partial pivoting, in float64.
#include <algorithm>
#include <cmath>
#include <new>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/loop_nest.h"

namespace ferrule::cpu {
namespace {

struct Plan {
  int64_t order;
  int64_t row_stride;
  int64_t column_stride;
  LoopNest<2> matrices;
};

/// Overwrites the matrix.
double eliminate(double* matrix, int64_t order) {
  double determinant = 1;
  for (int64_t column = 0; column < order; ++column) {
    double* const top = matrix + column * order;
    double* const end = matrix + order * order;
    double* pivot = top;
    for (double* row = top; row != end; row += order) {
      if (std::abs(row[column]) > std::abs(pivot[column])) pivot = row;
    }
    if (pivot != top) {
      std::swap_ranges(top + column, top + order, pivot + column);
      determinant = -determinant;
    }
    determinant *= top[column];
    for (double* row = top + order; row != end; row += order) {
      // Below a pivot of 0 are only zeros and NaN, which must still reach the result.
      const double factor = top[column] != 0 ? row[column] / top[column] : row[column];
      for (int64_t i = column + 1; i < order; ++i) row[i] -= factor * top[i];
    }
  }
  return determinant;
}

template <class T>
bool execute(const void* prepared, const StepCall& call) {
  const Plan& plan = *static_cast<const Plan*>(prepared);
  const T* x = call.operand<const T>(0);
  auto* matrix = reinterpret_cast<double*>(call.scratch);
  plan.matrices.for_each(plan.matrices.rank, 0, plan.matrices.count(), [&](const int64_t* at) {
    for (int64_t row = 0; row < plan.order; ++row) {
      for (int64_t column = 0; column < plan.order; ++column)
        matrix[row * plan.order + column] = x[at[0] + row * plan.row_stride + column * plan.column_stride];
    }
    call.operand<T>(1)[at[1]] = static_cast<T>(eliminate(matrix, plan.order));
  });
  return true;
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  if ((x.dtype != DType::kFloat32 && x.dtype != DType::kFloat64) || y.dtype != x.dtype)
    return malformed(status, "Determinant takes and gives float32 or float64");
  if (x.rank != y.rank + 2 || !y.has_shape(x.extents().first(y.rank)) ||
      x.shape[y.rank] != x.shape[y.rank + 1])
    return malformed(status, "Determinant gives one number for each square matrix");
  Plan& plan = *new (memory) Plan{x.shape[y.rank], x.strides[y.rank], x.strides[y.rank + 1]};
  const int64_t* const strides[] = {x.strides, y.strides};
  plan.matrices.assign(y.extents(), strides, true);
  return x.dtype == DType::kFloat32 ? execute<float> : execute<double>;
}

int64_t scratch(const StepSetup& step) {
  const Operand& x = step.inputs[0];
  const int64_t order = x.rank > 0 ? x.shape[x.rank - 1] : 0;
  return saturating_mul(saturating_mul(order, order), sizeof(double));
}

}  // namespace

extern constexpr Kernel kDeterminantKernel{sizeof(Plan), 1, 1, prepare, scratch};

}  // namespace ferrule::cpu
