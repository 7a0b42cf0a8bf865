#include <algorithm>
#include <new>

#include "backends/cpu/run/loop_nest.h"
#include "backends/cpu/run/products/packing.h"
#include "backends/cpu/run/products/plain.h"
#include "backends/cpu/run/products/range.h"
#include "backends/cpu/run/products/tiles.h"

namespace ferrule::cpu {
namespace {

enum View : uint8_t { kA, kB, kY, kViews };

/// One block of b is packed at a time, and stays in L2 while all of a's rows pass.
constexpr int64_t kBlockDepth = 384;
constexpr int64_t kBlockColumns = 128;
/// Rows of a that do not run along memory are copied, this many at a time.
constexpr int64_t kCopiedRows = 24;

struct MatMulPlan {
  LoopNest<kViews> batches;
  /// The matrices of one batch, without their addresses.
  MatrixView a;
  MatrixView b;
  int64_t y_stride;
  const Multiplier* multiplier;
  PackMatrix pack;
  /// Each batch is cut into this many shares of its columns, or else of its rows.
  int64_t shares;
  bool splits_columns;
  int64_t tasks;
};

/// Each thread's scratch holds a block of b, then the copied rows.
int64_t packed_floats(int64_t depth, int64_t columns) {
  return std::min(depth, kBlockDepth) * round_up(std::min(columns, kBlockColumns), kPanelWidth);
}

int64_t thread_floats(int64_t depth, int64_t columns) {
  return packed_floats(depth, columns) + round_up(kCopiedRows * std::min(depth, kBlockDepth), kPanelWidth);
}

class FloatTask {
 public:
  FloatTask(const MatMulPlan& plan, const StepCall& call, size_t thread)
      : plan_(plan),
        call_(call),
        panels_(reinterpret_cast<float*>(call.scratch) +
                static_cast<int64_t>(thread) * thread_floats(plan.b.rows, plan.b.columns)) {}

  void multiply(const int64_t* batch, Range rows, Range columns) {
    const MatrixView& a = plan_.a;
    const MatrixView& b = plan_.b;
    for (int64_t column = columns.begin; column < columns.end && !is_cancelled(rows);
         column += kBlockColumns) {
      int64_t done = 0;
      do {
        const Run run{0, 0, std::min(kBlockDepth, b.rows - done)};
        Product product{.a = call_.operand<const float>(kA) + batch[kA] + rows.begin * a.row_stride +
                             done * a.column_stride,
                        .a_stride = a.row_stride,
                        .rows = rows.end - rows.begin,
                        .panels = panels_,
                        .panel_stride = run.depth * kPanelWidth,
                        .columns = std::min(kBlockColumns, columns.end - column),
                        .runs = {&run, 1},
                        .depth = run.depth,
                        .sink = {call_.operand<float>(kY) + batch[kY] + column, plan_.y_stride}};
        product.sink.skip_rows(rows.begin);
        product.sink.restrict_to_pass(done == 0, true);
        pack({call_.operand<const float>(kB) + batch[kB] + done * b.row_stride + column * b.column_stride,
              run.depth, product.columns, b.row_stride, b.column_stride});
        if (a.column_stride == 1 || run.depth <= 1) {
          plan_.multiplier->multiply(product);
        } else {
          multiply_copied(product);
        }
        done += run.depth;
      } while (done < b.rows);
    }
  }

 private:
  /// Not for each of a large batch's tiny products.
  bool is_cancelled(Range rows) const {
    constexpr int64_t kFewestTerms = 1 << 10;
    return (rows.end - rows.begin) * plan_.b.rows >= kFewestTerms && call_.is_cancelled();
  }

  /// A small b that is the same for every batch is packed once.
  void pack(const MatrixView& block) {
    if (block.data == packed_.data && block.rows == packed_.rows && block.columns == packed_.columns) return;
    plan_.pack(block, panels_);
    packed_ = block;
  }

  void multiply_copied(const Product& whole) const {
    float* copy = panels_ + packed_floats(plan_.b.rows, plan_.b.columns);
    Product part = whole;
    part.a = copy;
    part.a_stride = whole.depth;
    for (int64_t first = 0; first < whole.rows; first += kCopiedRows) {
      part.rows = std::min(kCopiedRows, whole.rows - first);
      for (int64_t k = 0; k < whole.depth; ++k) {
        const float* from = whole.a + first * whole.a_stride + k * plan_.a.column_stride;
        for (int64_t row = 0; row < part.rows; ++row)
          copy[row * whole.depth + k] = from[row * whole.a_stride];
      }
      part.sink = whole.sink;
      part.sink.skip_rows(first);
      plan_.multiplier->multiply(part);
    }
  }

  const MatMulPlan& plan_;
  const StepCall& call_;
  float* panels_;
  MatrixView packed_{};
};

template <class T>
class PlainTask {
 public:
  PlainTask(const MatMulPlan& plan, const StepCall& call, size_t /*thread*/) : plan_(plan), call_(call) {}

  void multiply(const int64_t* batch, Range rows, Range columns) const {
    const T* b = call_.operand<const T>(kB) + batch[kB];
    for (int64_t row = rows.begin; row < rows.end && !call_.is_cancelled(); ++row) {
      const T* a = call_.operand<const T>(kA) + batch[kA] + row * plan_.a.row_stride;
      T* y = call_.operand<T>(kY) + batch[kY] + row * plan_.y_stride;
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        y[column] = static_cast<T>(plain_dot(a, plan_.a.column_stride, b + column * plan_.b.column_stride,
                                             plan_.b.row_stride, plan_.b.rows));
      }
    }
  }

 private:
  const MatMulPlan& plan_;
  const StepCall& call_;
};

template <class Task>
bool execute(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const MatMulPlan*>(opaque);
  parallel_for(call.pool, plan.tasks, [&](int64_t index, size_t thread) {
    Task task(plan, call, thread);
    Range batches{0, plan.batches.count()};
    Range rows{0, plan.a.rows};
    Range columns{0, plan.b.columns};
    if (plan.shares == 1) {
      batches = task_share(index, plan.tasks, batches.end, 1);
    } else {
      batches = {index / plan.shares, index / plan.shares + 1};
      Range& shared = plan.splits_columns ? columns : rows;
      shared = task_share(index % plan.shares, plan.shares, shared.end,
                          plan.splits_columns ? plan.multiplier->tile_columns : kTileRows);
    }
    plan.batches.for_each(plan.batches.rank, batches.begin, batches.end,
                          [&](const int64_t* batch) { task.multiply(batch, rows, columns); });
  });
  return true;
}

MatrixView last_axes_of(const Operand& operand) {
  const size_t row = operand.rank - 2;
  return {nullptr, operand.shape[row], operand.shape[row + 1], operand.strides[row],
          operand.strides[row + 1]};
}

bool shapes_agree(const Operand& a, const Operand& b, const Operand& y) {
  if (y.rank < 2 || a.rank != y.rank || b.rank != y.rank) return false;
  const size_t row = y.rank - 2;
  return std::equal(y.shape, y.shape + row + 1, a.shape) && std::equal(y.shape, y.shape + row, b.shape) &&
         a.shape[row + 1] == b.shape[row] && b.shape[row + 1] == y.shape[row + 1] && y.is_unit(row + 1);
}

void cut_into_tasks(size_t threads, MatMulPlan& plan) {
  const int64_t batches = plan.batches.count();
  const int64_t cycles = plan.multiplier->cycles(plan.a.rows, plan.b.rows, plan.b.columns);
  plan.shares = 1;
  if (batches < static_cast<int64_t>(threads)) {
    // Each share of the rows would pack all of b again.
    const int64_t column_pieces = ceil_div(plan.b.columns, plan.multiplier->tile_columns);
    plan.splits_columns = 4 * plan.b.columns > plan.a.rows && column_pieces > 1;
    plan.shares =
        task_count(threads, plan.splits_columns ? column_pieces : ceil_div(plan.a.rows, kTileRows), cycles);
  }
  plan.tasks =
      plan.shares > 1 ? batches * plan.shares : task_count(threads, batches, saturating_mul(batches, cycles));
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& a = step.inputs[kA];
  const Operand& b = step.inputs[kB];
  const Operand& y = step.outputs[0];
  const Execute run =
      y.dtype == DType::kFloat32
          ? execute<FloatTask>
          : for_plain_type(y.dtype, []<class T>(T) -> Execute { return execute<PlainTask<T>>; });
  if (run == nullptr || a.dtype != y.dtype || b.dtype != y.dtype) {
    return malformed(status, "MatMul takes numbers of one type");
  }
  if (!shapes_agree(a, b, y)) return malformed(status, "the shapes of MatMul's operands do not agree");
  auto& plan = *new (memory) MatMulPlan{.a = last_axes_of(a),
                                        .b = last_axes_of(b),
                                        .y_stride = last_axes_of(y).row_stride,
                                        .multiplier = &multiplier_for(step.isa),
                                        .pack = matrix_packer(step.isa)};
  const int64_t* const strides[] = {a.strides, b.strides, y.strides};
  plan.batches.assign(y.extents().first(y.rank - 2), strides, false);
  cut_into_tasks(step.threads, plan);
  return run;
}

int64_t scratch(const StepSetup& step) {
  const Operand& b = step.inputs[kB];
  if (b.dtype != DType::kFloat32 || b.rank < 2) return 0;
  return thread_floats(b.shape[b.rank - 2], b.shape[b.rank - 1]) *
         static_cast<int64_t>(step.threads * sizeof(float));
}

}  // namespace

extern constexpr Kernel kMatMulKernel{sizeof(MatMulPlan), 2, 1, prepare, scratch};

}  // namespace ferrule::cpu
