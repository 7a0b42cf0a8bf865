// Inverses, solutions and determinants of small matrices, such as cameras and poses.
#include "import/aten/operators.h"
#include "import/common/formulas.h"
#include "ir/ops/movement.h"
#include "ir/ops/reduce.h"
#include "ir/ops/selection.h"

namespace ferrule::aten {
namespace {

/// Each row adds its own steps to the program.
constexpr int64_t kLargestSystem = 64;

/// Gauss-Jordan elimination of a x = b, with the largest pivot of each column.
struct Elimination {
  Elimination(Value a, Value b) {
    ir::Builder& builder = a.builder();
    const int64_t count = a.extent(-1).constant();
    const Shape batch = broadcast_shapes(builder, extents(a, 0, a.rank() - 2), extents(b, 0, b.rank() - 2));
    ir::require_same_dtype({a, b});
    builder.require_equal(b.extent(-2), count, "the right side has {} rows, but the matrix {}");
    Value rows = ir::concat(
        {broadcast(a, join(batch, {count, count})), broadcast(b, join(batch, {count, b.extent(-1)}))}, -1);
    const Value places = positions(builder, count, 0, 2);
    determinant = full(builder, join(batch, {1, 1}), 1, a.dtype());
    is_regular = builder.scalar(1, DType::kBool);
    for (int64_t k = 0; k < count; ++k) {
      const Value candidates = abs(slice(slice(rows, -1, k, 1), -2, k, count - k));
      const Value best = top_k(candidates, -2, 1, /*smallest=*/false)[1] + k;
      const Value leading = reduce(ReduceKind::kSum, where(equals(places, best), rows, 0), {-2});
      rows = where(equals(places, best), slice(rows, -2, k, 1), rows);
      const Value pivot = slice(leading, -1, k, 1);
      const Value unit = leading / where(equals(pivot, 0), 1, pivot);
      rows = where(equals(places, k), unit, rows - slice(rows, -1, k, 1) * unit);
      determinant = determinant * where(equals(best, k), pivot, -pivot);
      is_regular = is_regular & ~equals(pivot, 0);
    }
    determinant = reshape(determinant, batch);
    solution = slice(rows, -1, count, b.extent(-1));
  }

  Value solution;
  Value determinant;
  Value is_regular;
};

Value square_matrices(Call& c) {
  const Value a = c.tensor(c.name_at(0));
  require_float(a);
  require_least_rank(a, 2, "the matrix");
  c.builder().require_equal(a.extent(-2), a.extent(-1), "a matrix of {} rows and {} columns is not square");
  if (!a.extent(-1).is_constant() || a.extent(-1).constant() > kLargestSystem)
    unsupported("the matrix must have a fixed size of at most {}", kLargestSystem);
  return a;
}

Value solved(Value a, Value b) {
  const Elimination done(a, b);
  require_everywhere(done.is_regular, "the matrix is singular");
  return done.solution;
}

Item matrix_inverse(Call& c) {
  const Value a = square_matrices(c);
  const Value diagonal =
      equals(positions(c.builder(), a.extent(-1), 0, 2), positions(c.builder(), a.extent(-1), 1, 2));
  return solved(a, cast(diagonal, a.dtype()));
}

Item solve(Call& c) {
  const Value a = square_matrices(c);
  const Value b = c.tensor("B");
  const bool is_vector = b.rank() == 1 || b.shape() == extents(a, 0, a.rank() - 1);
  if (!is_vector) require_least_rank(b, 2, "the right side");
  if (c.flag("left")) return is_vector ? squeeze(solved(a, unsqueeze(b, {-1})), {-1}) : solved(a, b);
  if (is_vector) fail("with left=False, the right side cannot be a vector");
  return move_axis(solved(move_axis(a, -1, -2), move_axis(b, -1, -2)), -1, -2);
}

Item matrix_determinant(Call& c) {
  const Value a = square_matrices(c);
  return Elimination(a, slice(a, -1, 0, 0)).determinant;
}

constexpr Row kRows[] = {
    {"aten::inverse(Tensor self)", matrix_inverse},
    {"aten::linalg_inv(Tensor A)", matrix_inverse},
    {"aten::linalg_solve(Tensor A, Tensor B, *, bool left=True)", solve},
    {"aten::det(Tensor self)", matrix_determinant},
    {"aten::linalg_det(Tensor A)", matrix_determinant},
};

}  // namespace

extern constexpr Family kLinearSystemFamily{"Linear systems", kRows};

}  // namespace ferrule::aten
