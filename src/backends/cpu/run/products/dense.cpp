#include <algorithm>
#include <new>

#include "backends/cpu/run/products/range.h"
#include "backends/cpu/run/products/tiles.h"

namespace ferrule::cpu {
namespace {

/// The most terms of one pass, so that a tile's rows stay in L1 while the panels go by.
constexpr int64_t kDeepestPass = 768;

struct DensePlan {
  const Multiplier* multiplier;
  /// Without its addresses.
  Product whole;
  Run whole_run;
  int64_t pass_depth;
  int64_t block_columns;
  /// The rows, and not the panels, are what the product would wait for.
  bool streams_rows;
  int64_t tasks;
  /// Tasks share out the columns, or else the rows.
  bool splits_columns;
};

Product bound_product(const DensePlan& plan, const StepCall& call) {
  Product product = plan.whole;
  product.a = call.operand<const float>(kInput);
  product.panels = call.operand<const float>(kWeights);
  product.runs = {&plan.whole_run, 1};
  product.sink.bind(call);
  return product;
}

/// Multiplies all the rows of `whole` by its columns from `begin` to `end`, one block of panels at a time.
void multiply_blocks(const DensePlan& plan, const StepCall& call, const Product& whole, int64_t begin,
                     int64_t end) {
  const auto panels_at = [&](int64_t column) {
    return whole.panels + column / kPanelWidth * whole.panel_stride;
  };
  Product block = whole;
  for (int64_t column = begin; column < end && !call.is_cancelled(); column += block.columns) {
    block.columns = std::min(plan.block_columns, end - column);
    block.panels = panels_at(column);
    int64_t done = 0;
    do {
      block.depth = std::min(plan.pass_depth, whole.depth - done);
      const Run run{done, done * kPanelWidth, block.depth};
      done += block.depth;
      block.runs = {&run, 1};
      block.sink = whole.sink;
      block.sink.skip_columns(column);
      block.sink.restrict_to_pass(run.a == 0, done == whole.depth);
      if (plan.streams_rows) {
        block.lookahead = Lookahead::over_rows(block.a, block.a_stride, block.columns);
      } else if (done < whole.depth) {
        block.lookahead = Lookahead::over_panels(block.panels + done * kPanelWidth, block.panel_stride,
                                                 plan.pass_depth, block.rows);
      } else {
        // Also past the end of this task, since the same thread most likely takes the next one; and past the
        // last panel, where the next step's weights mostly lie.
        block.lookahead = Lookahead::over_panels(panels_at(column + round_up(block.columns, kPanelWidth)),
                                                 block.panel_stride, plan.pass_depth, block.rows);
      }
      plan.multiplier->multiply(block);
    } while (done < whole.depth);
  }
}

bool execute_at_once(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const DensePlan*>(opaque);
  plan.multiplier->multiply(bound_product(plan, call));
  return true;
}

bool execute_in_blocks(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const DensePlan*>(opaque);
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t /*thread*/) {
    Product product = bound_product(plan, call);
    if (plan.splits_columns) {
      const Range columns = task_share(task, plan.tasks, product.columns, plan.multiplier->tile_columns);
      multiply_blocks(plan, call, product, columns.begin, columns.end);
      return;
    }
    const Range rows = task_share(task, plan.tasks, product.rows, kTileRows);
    product.a += rows.begin * product.a_stride;
    product.rows = rows.end - rows.begin;
    product.sink.skip_rows(rows.begin);
    multiply_blocks(plan, call, product, 0, product.columns);
  });
  return true;
}

bool is_matrix(const Operand& operand) {
  return operand.dtype == DType::kFloat32 && operand.rank == 2 && operand.is_unit(1);
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& x = step.inputs[kInput];
  const Operand& y = step.outputs[0];
  if (!is_matrix(x) || !is_matrix(y) || x.shape[0] != y.shape[0] ||
      !is_panels(step.inputs[kWeights], 1, x.shape[1], y.shape[1])) {
    return malformed(status, "Dense takes float32 matrices and panels that fit them");
  }
  auto& plan = *new (memory) DensePlan{&multiplier_for(step.isa)};
  Product& whole = plan.whole;
  if (!prepare_epilogue(step, *step.as<fb::Dense>().epilogue(), whole.sink.activation)) {
    return malformed(status, "the epilogue of Dense does not fit its result");
  }
  whole.rows = x.shape[0];
  whole.depth = x.shape[1];
  whole.columns = y.shape[1];
  whole.a_stride = x.strides[0];
  whole.panel_stride = whole.depth * kPanelWidth;
  whole.sink.y_stride = y.strides[0];
  whole.sink.before_stride = step.inputs[kBefore].strides[0];
  whole.sink.after_stride = step.inputs[kAfter].strides[0];
  plan.whole_run = {0, 0, whole.depth};

  // A single strip of rows uses each weight once, so blocks would gain nothing.
  const bool reuses_panels = whole.rows > kTileRows && whole.depth > 0;
  whole.has_distant_panels =
      !reuses_panels && step.inputs[kWeights].count() * int64_t{sizeof(float)} > 2 * step.core.l2_bytes;
  whole.has_distant_rows = y.count() > step.core.l2_bytes / int64_t{sizeof(float)};
  plan.pass_depth = reuses_panels ? ceil_div(whole.depth, ceil_div(whole.depth, kDeepestPass)) : whole.depth;
  plan.block_columns =
      reuses_panels ? plan.multiplier->block_columns(plan.pass_depth, step.core) : whole.columns;
  // A lone block leaves no next one to make room for, and a thin second one would read every row again.
  if (2 * whole.columns <= 3 * plan.block_columns) plan.block_columns = whole.columns;
  // The core's own prefetcher follows short rows, but not the six streams that a tile of long ones makes.
  plan.streams_rows = plan.pass_depth == whole.depth && whole.depth >= 256 && whole.a_stride == whole.depth &&
                      whole.columns >= 2 * kPanelWidth && whole.rows >= 16 * plan.block_columns;

  // Every task reads all of the side that is not shared out, so that should be the smaller one.
  plan.splits_columns = whole.columns > whole.rows;
  const int64_t pieces = plan.splits_columns ? ceil_div(whole.columns, plan.multiplier->tile_columns)
                                             : ceil_div(whole.rows, kTileRows);
  plan.tasks =
      task_count(step.threads, pieces, plan.multiplier->cycles(whole.rows, whole.depth, whole.columns));
  const bool is_one_block = plan.pass_depth == whole.depth && plan.block_columns >= whole.columns;
  return plan.tasks == 1 && is_one_block && !plan.streams_rows ? execute_at_once : execute_in_blocks;
}

}  // namespace

extern constexpr Kernel kDenseKernel{sizeof(DensePlan), kProductInputs, 1, prepare, nullptr};

}  // namespace ferrule::cpu
